"""From scores to the metrics that the field reports."""
