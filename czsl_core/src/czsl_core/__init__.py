"""Compositional zero-shot learning from exchangeable parts.

The public API is the names in `__init__.pyi`, with the namespaces `cli`, `testing` and `utils`.
Other modules may change. Each name is imported on first use, so listing plugins loads no torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
