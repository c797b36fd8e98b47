"""Many runs from one description: reading it, planning the runs and making them."""
