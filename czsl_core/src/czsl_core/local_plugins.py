"""Parts that are not packaged: those in a file, and classes given from Python."""

import importlib.util
import re
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from czsl_core.errors import UserError, first_line
from czsl_core.hooks import PLUGIN_API, Registration, hookimpl
from czsl_core.registry import registry

FILE = "file"
PYTHON = "python"
"""These stand where a package has its version."""

Plugin = str | Path | type


def add_plugins(plugins: Iterable[Plugin]) -> None:
    for plugin in plugins:
        if isinstance(plugin, type):
            add_class(plugin)
        else:
            add_file(Path(plugin).expanduser().absolute())


def add_class(cls: type) -> str:
    """Register a part, and give its PACKAGE/NAME. `MyFusion` is named `my-fusion`."""
    registration = _registration(cls)
    registry().remove(PYTHON, registration.kind, registration.name)
    registry().add([registration], PYTHON, PYTHON)
    return f"{PYTHON}/{registration.name}"


def add_file(path: Path) -> None:
    """Run a file. Register what its `czsl_register` gives or, without one, each part it defines."""
    from czsl_core.parts.base import Part
    from czsl_core.report.section import Section

    package = re.sub(r"\W", "_", path.stem).lower()
    spec = importlib.util.spec_from_file_location(f"_czsl_plugin_{package}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise UserError(f"--plugin takes a Python file, and {path} is not one.")
    if any(e.package == package and e.version != FILE for e in registry().entries):
        raise UserError(f"An installed plugin is named {package} already. Rename {path}.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f", line {frames[-1].lineno}" if frames else ""
        raise UserError(f"{path}{where}: {type(error).__name__}: {first_line(error)}") from error
    registry().remove(package)
    if hasattr(module, "czsl_register"):
        registry().add_plugin(module, package, FILE)
        return
    parts = [
        cls
        for name, cls in vars(module).items()
        if isinstance(cls, type) and issubclass(cls, Part | Section)
        if cls.__module__ == spec.name and not name.startswith("_")
    ]
    if not parts:
        raise UserError(f"{path} defines no part. Subclass one, such as czsl_core.Composer.")
    registry().add_plugin(_Offering(module, [_registration(cls) for cls in parts]), package, FILE)


class _Offering:
    """The entry module that a file without `czsl_register` would have had."""

    def __init__(self, module: object, registrations: list[Registration]) -> None:
        self.CZSL_API = getattr(module, "CZSL_API", PLUGIN_API)
        self._registrations = registrations

    @hookimpl
    def czsl_register(self) -> list[Registration]:
        return self._registrations


def _registration(cls: type) -> Registration:
    kind = getattr(cls, "kind", None)
    if not isinstance(kind, str):
        raise UserError(f"{cls.__name__} is not a part. Subclass one, such as czsl_core.Composer.")
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_", "-", cls.__name__).lower()
    summary = (cls.__doc__ or "").strip().partition("\n")[0]
    return Registration(kind, name, cls, summary, traits=getattr(cls, "traits", ()))
