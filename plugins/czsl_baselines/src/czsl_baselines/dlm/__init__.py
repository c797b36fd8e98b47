"""DLM: image and label embeddings that adapt to a photo's style."""
