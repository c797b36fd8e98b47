"""Labelled photos: reading them in each format, checking them and splitting them."""
