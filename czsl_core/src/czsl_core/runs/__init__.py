"""Run folders: making, resuming and opening them."""
