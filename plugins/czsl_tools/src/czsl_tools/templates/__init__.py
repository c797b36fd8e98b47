"""Templates for `czsl new-plugin`: the files in `package`, around one of those in `parts`."""
