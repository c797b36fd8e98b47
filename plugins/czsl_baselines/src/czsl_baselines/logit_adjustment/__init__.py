"""Logit adjustment for long-tailed labels."""
