"""CAPE: pair embeddings that attend to each other."""
