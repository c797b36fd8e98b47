"""From photo files to the backbone's activations, through the cache."""
