"""The `czsl` command: a thin layer over the Python API."""
