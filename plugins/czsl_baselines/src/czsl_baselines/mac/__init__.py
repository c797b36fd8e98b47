"""MAC: the benchmark with several attributes to a photo."""
