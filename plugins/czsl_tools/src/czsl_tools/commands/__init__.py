"""One module per command. Each imports what is heavy only when it is run."""
