"""PLID: pairs as distributions, informed by their descriptions."""
