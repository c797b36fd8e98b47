"""Writing a copy of a run that is safe to publish."""
