"""Attributes as operators, and the LabelEmbed+ baseline of the same paper."""
