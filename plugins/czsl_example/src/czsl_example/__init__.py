"""A plugin for czsl."""

from importlib.util import find_spec

if find_spec("czsl_core") is None:
    raise ImportError("czsl_example needs czsl. In a clone of czsl: pip install .")
