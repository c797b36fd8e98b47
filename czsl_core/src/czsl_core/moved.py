"""Names in czsl's own plugins: they work under `czsl_core`, and errors say what to install."""

from importlib import import_module, util
from types import ModuleType
from typing import Any

from czsl_core.errors import UserError

_SECTIONS = (
    "figures curve training grid by-frequency attributes confusions gallery retrieval "
    "k-occurrence settings"
)
MOVED = {
    (kind, name): package
    for package, kind, names in (
        ("czsl_data", "command", "data"),
        ("czsl_data", "data", "table"),
        ("czsl_data", "command", "audit"),
        ("czsl_export", "command", "export"),
        ("czsl_export", "engine", "onnx"),
        ("czsl_report", "command", "report"),
        ("czsl_report", "section", _SECTIONS),
        ("czsl_tools", "command", "sweep compare check new-plugin"),
        ("czsl_tools", "tracker", "tensorboard wandb mlflow"),
    )
    for name in names.split()
}
"""The package of each (kind, name). `czsl_core/NAME` still means it."""


def install_advice(what: str, package: str) -> str:
    """Return a sentence that says which package `what` needs, and how to install it."""
    return (
        f"{what} needs the package {package}. In a clone of czsl: pip install ./plugins/{package}"
    )


def import_plugin(package: str, what: str) -> ModuleType:
    """Import one of czsl's own plugins, or raise `UserError` with the advice to install it."""
    if util.find_spec(package) is None:
        raise UserError(install_advice(what, package))
    return import_module(package)


def __getattr__(name: str) -> Any:
    if name not in ("Evidence", "Page", "write_report"):
        raise AttributeError(name)
    try:
        return getattr(import_plugin("czsl_report", name), name)
    except UserError as error:
        raise ImportError(str(error)) from None
