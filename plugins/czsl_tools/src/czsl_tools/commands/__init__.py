"""The commands of czsl_tools, one per module. Each defers its heavy imports until it runs."""
