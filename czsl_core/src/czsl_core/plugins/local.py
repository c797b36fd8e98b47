"""Parts that are not packaged: those in a file, and classes given from Python."""

import inspect
import re
import sys
import traceback
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

from czsl_core.common.errors import UserError, first_line
from czsl_core.common.files import real_path
from czsl_core.plugins.hooks import KINDS, PLUGIN_API, Registration, hookimpl
from czsl_core.plugins.registry import Entry, declared_api, refuse_newer_api, registry

FILE = "file"
PYTHON = "python"
"""`FILE` and `PYTHON` stand in for the version of a plugin that is not a package."""

Plugin = str | Path | type


def add_plugins(plugins: Iterable[Plugin]) -> list[str]:
    """Register `plugins`, each a Python file of parts or a class, for the rest of this process.

    Returns:
        The name that stands for each file in `PACKAGE/NAME`.
    """
    if isinstance(plugins, str | Path | type):
        plugins = [plugins]
    files: dict[str, Path] = {}
    for plugin in plugins:
        if isinstance(plugin, type):
            add_class(plugin)
            continue
        path = Path(plugin).expanduser().absolute()
        other = files.setdefault(package_of(path), path)
        if real_path(other) != real_path(path):
            raise UserError(f"{other} and {path} would be one plugin. Rename one of them.")
        add_file(path)
    return list(files)


def add_class(cls: type) -> str:
    """Register a part's class, and return its PACKAGE/NAME. `MyFusion` is named `my-fusion`."""
    entry = entry_of(cls)
    if entry.version == PYTHON:
        registry().remove(PYTHON, entry.kind, entry.name)
        registry().add([entry.registration], PYTHON, PYTHON)
    return f"{entry.package}/{entry.name}"


def entry_of(cls: type) -> Entry:
    """Return the entry that registers a class with unchanged defaults, or else a new entry."""
    for entry in registry().entries:
        offered = entry.registration
        same = offered.target in (cls, f"{cls.__module__}:{cls.__qualname__}")
        if same and not offered.defaults:
            return entry
    return Entry(_registration(cls), PYTHON, PYTHON)


def package_of(path: Path) -> str:
    """Return the name that stands for a plugin file in PACKAGE/NAME."""
    return re.sub(r"\W", "_", path.stem).lower()


def add_file(path: Path) -> None:
    """Run a file. Register what its `czsl_register` gives or, without one, each part it defines."""
    package = package_of(path)
    if not path.is_file() or path.suffix.lower() != ".py":
        raise UserError(f"--plugin takes a Python file, and {path} is not one.")
    others = {PYTHON, *(e.package for e in registry().entries if e.version != FILE)}
    if package in others:
        raise UserError(f"A plugin is named {package} already. Rename {path}, or leave it out.")
    module = ModuleType(f"_czsl_plugin_{package}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        source = path.read_bytes()
        refuse_newer_api(path.name, declared_api(source))
        # Compiled each time, since a cached copy can outlive a quick edit.
        with redirect_stdout(sys.stderr):  # Standard output is for results.
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        registry().remove(package)
        if hasattr(module, "czsl_register"):
            registry().add_plugin(module, package, FILE)
        else:
            registry().add_plugin(_ImplicitEntryModule(module), package, FILE)
        registry().sources[package] = source
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        raise UserError(_error_message(path, error)) from error


def _error_message(path: Path, error: BaseException) -> str:
    """Describe an error in a plugin file, with the line of that file where it arose."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    reason = first_line(error)
    if isinstance(error, SyntaxError) and not lines:
        lines = [error.lineno]
        reason = error.msg
        if re.search("null bytes|utf-8", reason, re.IGNORECASE):
            reason += ". Save the file as UTF-8"
    place = str(path)
    if lines and lines[-1]:
        place += f", line {lines[-1]}"
    return f"{place}: {type(error).__name__}: {reason}"


class _ImplicitEntryModule:
    """The entry module that a file without `czsl_register` would have had."""

    def __init__(self, module: ModuleType) -> None:
        self.CZSL_API = getattr(module, "CZSL_API", PLUGIN_API)
        classes = dict.fromkeys(
            cls
            for cls in vars(module).values()
            if isinstance(cls, type) and cls.__module__ == module.__name__
            if _kind_of(cls) and not cls.__name__.startswith("_")
        )
        # An abstract class with no subclass is registered, so that using it says what it lacks.
        self._parts = [c for c in classes if not (inspect.isabstract(c) and c.__subclasses__())]
        if hasattr(module, "czsl_settings"):
            self.czsl_settings = module.czsl_settings
        elif not self._parts:
            raise UserError(
                f"{module.__file__} defines no part. Subclass one, such as czsl_core.Composer."
            )

    @hookimpl
    def czsl_register(self) -> list[Registration]:
        return [_registration(cls) for cls in self._parts]


def _kind_of(cls: type) -> str | None:
    """Return the kind of a class that subclasses one of the core's interfaces, or None."""
    is_ours = any(c.__module__.startswith("czsl_core.") and "kind" in vars(c) for c in cls.__mro__)
    kind = getattr(cls, "kind", None)
    return kind if is_ours and kind in KINDS else None


def _registration(cls: type) -> Registration:
    kind = _kind_of(cls)
    if kind is None:
        raise UserError(f"{cls.__name__} is not a part. Subclass one, such as czsl_core.Composer.")
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_", "-", cls.__name__).lower()
    summary = (cls.__doc__ or "").strip().partition("\n")[0]
    return Registration(kind, name, cls, summary, traits=getattr(cls, "traits", ()))
