"""SCEN: attribute and object embeddings that are contrasted with other photos'."""
