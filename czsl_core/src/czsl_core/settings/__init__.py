"""Settings: their schema, recipes, and the order in which they override each other."""
