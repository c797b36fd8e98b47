"""CGE: label embeddings from a graph of all labels."""
