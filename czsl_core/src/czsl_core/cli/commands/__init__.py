"""One module per command, each with a `command`. They import what is heavy only when run."""
