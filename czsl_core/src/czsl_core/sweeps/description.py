"""What a sweep file, or the flags in its place, ask for. docs/sweeps.md describes the format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from czsl_core.errors import UserError
from czsl_core.files import real_path
from czsl_core.registry import registry
from czsl_core.settings.layers import parse_assignment
from czsl_core.settings.recipes import read_toml, with_packages
from czsl_core.settings.settings import flatten

FORMAT = 1


@dataclass(frozen=True)
class Table:
    """The top of a file, one of its variants, or the command line."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    """By a key of `--set`, a flag's name, or `recipe`."""
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Under the same keys, the values to try."""
    seeds: Sequence[int] = ()
    folder: Path = Path()
    """What its paths are relative to."""


@dataclass(frozen=True)
class Description:
    common: Table = Table()
    variants: Mapping[str, Table] = field(default_factory=dict)


def read_sweep(path: Path) -> Description:
    tables, folder = read_toml(path), real_path(path).parent
    version = tables.pop("format", FORMAT)
    if not isinstance(version, int) or version > FORMAT:
        raise UserError(
            f"{path} has format {version}, and this czsl reads up to {FORMAT}. Upgrade czsl."
        )
    if package := registry().package_of(path):
        tables = with_packages(tables, package)
    variants = tables.pop("variants", {})
    if "variant" in tables or not (
        isinstance(variants, dict)
        and all(name.strip() and isinstance(each, dict) for name, each in variants.items())
    ):
        raise UserError(f"{path}: each variant is a table with a name, as in [variants.plain].")
    return Description(
        _table(tables, folder, str(path)),
        {
            name: _table(each, folder, f"{path}, variant '{name}'")
            for name, each in variants.items()
        },
    )


def typed_table(settings: Mapping[str, Any], axes: Sequence[str], seeds: str | None) -> Table:
    """From `--grid KEY=A,B` and `--seeds 0,1`."""
    grid: dict[str, list[Any]] = {}
    for text in axes:
        if "=" not in text:
            raise UserError(f"'{text}' is not KEY=A,B, as in --grid composer=sum,cot-linear.")
        key, values = _axis(text)
        grid.setdefault(key, []).extend(values)
    tables = {"grid": grid} | ({} if seeds is None else {"seeds": _axis(f"seeds={seeds}")[1]})
    table = _table(tables, Path(), "The command line")
    return replace(table, settings=settings)


def _axis(text: str) -> tuple[str, list[Any]]:
    key, value = parse_assignment(text)
    if isinstance(value, list):
        return key, value
    words = filter(str.strip, text.partition("=")[2].split(","))
    return key, [parse_assignment(f"{key}={word}")[1] for word in words]


def _table(tables: Mapping[str, Any], folder: Path, where: str) -> Table:
    settings = dict(tables)
    grid, seeds = settings.pop("grid", {}), settings.pop("seeds", None)
    if not isinstance(grid, dict):
        raise UserError(f'{where}: the grid is a table, as in grid.composer = ["sum", "none"].')
    grid = {_spelt(key): values for key, values in flatten(grid).items()}
    for key in ("seeds", "seed", "train.seed"):
        if key in grid and seeds is not None:
            raise UserError(f"{where}: the seeds are given twice.")
        seeds = grid.pop(key, seeds)
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise UserError(f"{where}: the grid's '{key}' needs a list of one or more values.")
    if seeds is not None and not (
        isinstance(seeds, list) and seeds and all(type(seed) is int for seed in seeds)
    ):
        raise UserError(f"{where}: the seeds are a list of whole numbers, as in [0, 1, 2].")
    settings = {_spelt(key): value for key, value in flatten(settings).items()}
    return Table(settings, grid, tuple(dict.fromkeys(seeds or ())), folder)


def _spelt(key: str) -> str:
    """A flag may be written as on the command line, and a recipe's `extends` names the recipe."""
    if "." in key:
        return key
    return "recipe" if key == "extends" else key.replace("-", "_")
