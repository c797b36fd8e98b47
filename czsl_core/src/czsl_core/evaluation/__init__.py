"""From scores to the figures that the field reports."""
