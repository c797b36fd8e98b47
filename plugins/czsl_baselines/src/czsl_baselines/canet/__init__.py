"""CANet: attribute embeddings that depend on the photo and its object."""
