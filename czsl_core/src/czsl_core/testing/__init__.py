"""Help for testing parts. Names are imported on first use; only the strategies need hypothesis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from czsl_core.testing.cases import ScoreCase as ScoreCase
    from czsl_core.testing.cases import SplitCase as SplitCase
    from czsl_core.testing.conformance import check_part as check_part
    from czsl_core.testing.evaluating import evaluate as evaluate
    from czsl_core.testing.strategies import scores as scores
    from czsl_core.testing.strategies import splits as splits
    from czsl_core.testing.tiny import TinyCnn as TinyCnn

_MODULES = {
    "cases": "ScoreCase SplitCase",
    "conformance": "check_part",
    "evaluating": "evaluate",
    "strategies": "scores splits",
    "tiny": "TinyCnn",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'czsl_core.testing' has no attribute '{name}'")
    return getattr(import_module(f"czsl_core.testing.{_HOMES[name]}"), name)
