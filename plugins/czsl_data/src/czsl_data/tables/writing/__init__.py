"""Writing a table again, with filled cells or added columns."""
