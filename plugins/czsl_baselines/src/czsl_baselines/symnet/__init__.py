"""SymNet: networks that add and remove an attribute."""
