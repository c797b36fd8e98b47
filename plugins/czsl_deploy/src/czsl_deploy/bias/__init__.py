"""The deployed bias for the share of unseen pairs that a user's own photos have."""
