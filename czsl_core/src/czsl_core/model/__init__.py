"""The model, assembled from its parts."""
