"""DFSP: soft prompts, decomposed into primitives and fused with the image's tokens."""
