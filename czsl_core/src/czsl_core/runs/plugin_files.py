"""The copies that a run keeps of its `--plugin` files. czsl never runs one unless it is named."""

import ast
import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from czsl_core.common.errors import UserError
from czsl_core.common.files import write_bytes
from czsl_core.common.shell import shell_words
from czsl_core.plugins.local import FILE
from czsl_core.plugins.registry import registry
from czsl_core.runs.folder import RunFolder
from czsl_core.settings.settings import Settings

FOLDER = "plugins"


def store_plugin_files(folder: Path, settings: Settings, given: Iterable[str]) -> dict[str, str]:
    """Copy the files of the run's parts and of the packages `given`, and return their hashes."""
    own = (choice.entry.package for choice in settings.choices if choice.entry.version == FILE)
    sources = {package: registry().sources[package] for package in sorted({*own, *given})}
    for package, source in sources.items():
        write_bytes(folder / FOLDER / f"{package}.py", source)
    return {package: _hash(source) for package, source in sources.items()}


def check_plugin_files(folder: RunFolder) -> None:
    """Raise `UserError` if a loaded file stands in for one of the run's, and has other code."""
    renamed = _renamed_files(folder)
    for package, stored_hash in folder.info["plugin_files"].items():
        loaded = renamed.get(package, package)
        source = registry().sources.get(loaded)
        copy = folder.path / FOLDER / f"{package}.py"
        if source is None or _is_same_code(source, copy, stored_hash):
            continue
        problem = f"The plugin {loaded}.py has changed since {folder.path} was made with it."
        if folder.is_shared:
            raise UserError(f"{problem} Ask the run's author for the file that it was made with.")
        raise UserError(
            f"{problem} Give the run's own copy in its place, --plugin {shell_words(copy)}, or "
            "train a new run with the new code."
        )


def _renamed_files(folder: RunFolder) -> dict[str, str]:
    """Map each of the run's plugin files that is not loaded to the one that now has its parts."""
    renamed = {}
    for part in folder.info["parts"]:
        is_loaded = registry().named(part["kind"], f"{part['package']}/{part['name']}")
        if part["version"] == FILE and not is_loaded:
            for entry in registry().named(part["kind"], part["name"]):
                renamed[part["package"]] = entry.package
    return renamed


def _is_same_code(source: bytes, copy: Path, stored_hash: str) -> bool:
    """Return whether `source` is the stored file, apart from its comments and its layout."""
    if _hash(source) == stored_hash:
        return True
    with suppress(OSError, SyntaxError, ValueError):
        original = copy.read_bytes()
        if _hash(original) == stored_hash:
            return ast.dump(ast.parse(original)) == ast.dump(ast.parse(source))
    return False


def _hash(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()[:32]
