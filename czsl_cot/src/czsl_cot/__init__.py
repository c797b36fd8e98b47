"""CoT's parts and recipes for czsl. The module `nn` has its layers and losses as plain torch."""

from importlib.util import find_spec

# In a clone, the folder czsl_core is found even where the core is not installed.
if find_spec("czsl_core") is None or find_spec("czsl_core.api") is None:
    raise ImportError("czsl_cot needs the core. In a clone of czsl: pip install ./czsl_core")
