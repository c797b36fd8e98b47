"""Reading recipes: TOML files, registered or the user's own."""

import tomllib
from pathlib import Path
from typing import Any

from czsl_core.common.errors import UserError
from czsl_core.common.files import real_path
from czsl_core.common.toml_text import parse_toml
from czsl_core.plugins.hooks import PART_KINDS
from czsl_core.plugins.registry import registry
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


def read_toml(path: Path) -> dict[str, Any]:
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
    """Read a recipe or a sweep, and refuse one of a newer format.

    Args:
        kind: "recipe" or "sweep".
        name: A registered name, or a path.

    Returns:
        The TOML tables, in which a packaged file's parts mean what they meant to its package,
        and the file's path.
    """
    path = find_file(kind, name)
    tables = read_toml(path)
    version = tables.pop("format", RECIPE_FORMAT)
    if not isinstance(version, int) or version > RECIPE_FORMAT:
        raise UserError(
            f"{path} has format {version}, and this czsl reads up to {RECIPE_FORMAT}. Upgrade czsl."
        )
    package = registry().package_of(path)
    return with_packages(tables, package) if package else tables, path


def read_recipe(path: Path, children: tuple[Path, ...] = ()) -> list[dict[str, Any]]:
    """Return the tables of each recipe in the `extends` chain, ending with this recipe's."""
    path = real_path(path)
    if path in children:
        raise UserError(f"The recipe {path} extends itself.")
    tables, _ = read_config("recipe", path)
    anchor_paths(tables, path.parent)
    if "extends" not in tables:
        return [tables]
    parent = find_file("recipe", str(tables.pop("extends")), path.parent)
    return [*read_recipe(parent, (*children, path)), tables]


def with_packages(tables: dict[str, Any], package: str) -> dict[str, Any]:
    """Return a packaged recipe's or sweep's tables, with ambiguous names as PACKAGE/NAME."""

    def meant(kind: str, value: Any) -> Any:
        if isinstance(value, list):
            return [meant(kind, each) for each in value]
        return registry().qualify_name(package, kind, value) if isinstance(value, str) else value

    def entry(key: str, value: Any) -> Any:
        if key == "variants" and isinstance(value, dict):
            return {name: entry("grid", each) for name, each in value.items()}
        if key in ("parts", "grid") and isinstance(value, dict):
            return with_packages(value, package)
        if key in PART_KINDS and isinstance(value, dict):
            return {meant(key, name): options for name, options in value.items()}
        kind = "recipe" if key == "extends" else key
        return meant(kind, value) if kind in (*PART_KINDS, "recipe") else value

    return {key: entry(key, value) for key, value in tables.items()}


def anchor_paths(tables: dict[str, Any], folder: Path) -> None:
    """Resolve a recipe's relative paths against `folder`, in place."""
    data, parts = tables.get("data"), tables.get("parts")
    if isinstance(data, dict) and isinstance(data.get("path"), str) and data["path"] != "none":
        data["path"] = str(folder / Path(data["path"]).expanduser())
    if isinstance(data, dict) and isinstance(photos := data.get("image_folder"), str):
        beside = folder / Path(photos).expanduser()
        data["image_folder"] = str(beside) if photos != "none" and beside.is_dir() else photos
    for setting, _ in registry().settings.values():
        table, name = setting.key.split(".")
        value = tables[table].get(name) if isinstance(tables.get(table), dict) else None
        if setting.on_resume == "location" and isinstance(value, str) and value != "none":
            tables[table][name] = str(folder / Path(value).expanduser())
    for kind, spec in parts.items() if isinstance(parts, dict) else ():
        name, _, value = str(spec).partition(":")
        if isinstance(spec, str) and value and kind in PART_KINDS:
            for entry in registry().named(kind, name)[:1]:
                if path := entry.path_of(value, folder):
                    tables["parts"][kind] = f"{name}:{path}"
