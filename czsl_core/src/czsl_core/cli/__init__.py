"""The `czsl` command, and the flags and output that a plugin's command can share with it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
