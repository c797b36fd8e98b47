"""Troika: three paths on an adapted CLIP, with cross-modal traction."""
