"""Reading recipes: TOML files, registered or the user's own."""

import tomllib
from pathlib import Path
from typing import Any

from czsl_core.common.errors import UserError
from czsl_core.common.files import real_path
from czsl_core.common.toml_text import parse_toml
from czsl_core.plugins.hooks import PART_KINDS
from czsl_core.plugins.registry import registry
from czsl_core.settings.layers import Layer
from czsl_core.settings.needs import naming_missing_packages, needs_of
from czsl_core.settings.settings import RECIPE_FORMAT


def find_file(kind: str, name: str | Path, beside: Path = Path()) -> Path:
    """Return a recipe's or sweep's file, by path or registered name. A run gives its recipe."""
    path = beside / Path(name).expanduser()
    if isinstance(name, str) and registry().named(kind, name):
        return Path(registry().find(kind, name).load())
    if (path / f"{kind}.toml").is_file():
        return path / f"{kind}.toml"
    if path.is_file():
        return path
    if isinstance(name, Path) or path.suffix:
        raise UserError(f"There is no {kind} file {path}.")
    return Path(registry().find(kind, name).load())


def recipe_name(path: Path) -> str:
    """Return what messages call a recipe or a sweep: its name if it is registered, or its path."""
    return path.stem if registry().package_of(path) else str(path)


def read_toml(path: Path) -> dict[str, Any]:
    """Return the tables of a TOML file, or raise `UserError`."""
    try:
        return parse_toml(path.read_text(encoding="utf-8-sig"), path)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{path} is not valid TOML: {error}. Text goes in straight quotes, and a Windows path "
            "in single ones."
        ) from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def read_config(kind: str, name: str | Path) -> tuple[dict[str, Any], Path]:
    """Read the TOML file of a recipe or a sweep.

    Args:
        kind: "recipe" or "sweep".
        name: A registered name, or a path.

    Returns:
        The file's tables and its path. In a package's file, a part's name that several packages
        register is given as PACKAGE/NAME.

    Raises:
        UserError: The file has a newer format, or is a sweep that `needs` a missing package.
    """
    path = find_file(kind, name)
    tables = read_toml(path)
    version = tables.pop("format", RECIPE_FORMAT)
    if not isinstance(version, int) or version > RECIPE_FORMAT:
        raise UserError(
            f"{path} has format {version}, and this czsl reads up to {RECIPE_FORMAT}. Upgrade czsl."
        )
    if kind == "sweep":  # Planning a sweep resolves every variant, so it needs all of them.
        registry().require(needs_of(tables), f"The sweep '{recipe_name(path)}'")
        tables.pop("needs", None)
    package = registry().package_of(path)
    if package:
        tables = with_packages(tables, package)
    return tables, path


def read_recipe(path: Path, children: tuple[Path, ...] = ()) -> list[dict[str, Any]]:
    """Return the tables of each recipe in the `extends` chain, ending with this recipe's."""
    path = real_path(path)
    if path in children:
        raise UserError(f"The recipe {path} extends itself.")
    tables, _ = read_config("recipe", path)
    anchor_paths(tables, path.parent)
    if "extends" not in tables:
        return [tables]
    chain = (*children, path)
    with naming_missing_packages([Layer(tables, recipe=recipe_name(chain[0]))]):
        parent = find_file("recipe", str(tables.pop("extends")), path.parent)
    return [*read_recipe(parent, chain), tables]


def with_packages(tables: dict[str, Any], package: str) -> dict[str, Any]:
    """Return a packaged recipe's or sweep's tables, with ambiguous names as PACKAGE/NAME."""

    def qualified(kind: str, value: Any) -> Any:
        if isinstance(value, list):
            return [qualified(kind, each) for each in value]
        if isinstance(value, str):
            return registry().qualify_name(package, kind, value)
        return value

    def converted(key: str, value: Any) -> Any:
        if key == "variants" and isinstance(value, dict):
            return {name: converted("grid", variant) for name, variant in value.items()}
        if key in ("parts", "grid") and isinstance(value, dict):
            return with_packages(value, package)
        if key in PART_KINDS and isinstance(value, dict):
            return {qualified(key, name): options for name, options in value.items()}
        if key in PART_KINDS:
            return qualified(key, value)
        if key in ("recipe", "extends"):
            return qualified("recipe", value)
        return value

    return {key: converted(key, value) for key, value in tables.items()}


def anchor_paths(tables: dict[str, Any], folder: Path) -> None:
    """Resolve a recipe's relative paths against `folder`, in place."""
    locations = ["data.path"]
    for setting, _ in registry().settings.values():
        if setting.on_resume == "location":
            locations.append(setting.key)
    for key in locations:
        table, name = key.split(".")
        path = _path_at(tables, table, name)
        if path is not None:
            tables[table][name] = str(folder / path)

    photos = _path_at(tables, "data", "image_folder")
    if photos is not None and (folder / photos).is_dir():  # It may also be beside the data.
        tables["data"]["image_folder"] = str(folder / photos)

    parts = tables.get("parts")
    if isinstance(parts, dict):
        for kind, spec in parts.items():
            if kind in PART_KINDS and isinstance(spec, str):
                parts[kind] = _anchored_spec(kind, spec, folder)


def _path_at(tables: dict[str, Any], table: str, name: str) -> Path | None:
    """Return the setting TABLE.NAME as a path, or None if it is unset or is not text."""
    if not isinstance(tables.get(table), dict):
        return None
    value = tables[table].get(name)
    if not isinstance(value, str) or value == "none":
        return None
    return Path(value).expanduser()


def _anchored_spec(kind: str, spec: str, folder: Path) -> str:
    """Return a part's `NAME:VALUE`, with VALUE resolved against `folder` if it is a path."""
    name, _, value = spec.partition(":")
    entries = registry().named(kind, name)
    if not value or not entries:
        return spec
    path = entries[0].path_of(value, folder)
    return f"{name}:{path}" if path else spec
