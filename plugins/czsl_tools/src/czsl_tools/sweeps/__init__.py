"""Sweeps: reading a description, planning its runs and training them."""
