"""The core's commands, one per module. Each defers its heavy imports until it runs."""
