"""CAMS: gated queries over the top blocks, separated into three branches."""
