"""What `czsl new-plugin` writes: the files in `package`, around one of those in `parts`."""
