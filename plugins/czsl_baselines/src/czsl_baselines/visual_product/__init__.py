"""Visual product: an attribute classifier times an object classifier."""
