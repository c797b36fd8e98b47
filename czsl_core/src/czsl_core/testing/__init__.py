"""Help for testing parts."""
