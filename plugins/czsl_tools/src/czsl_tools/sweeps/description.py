"""A sweep's description, from a file or from flags. docs/sweeps.md describes the format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from czsl_core import UserError, read_config, utils
from czsl_tools.metric import Metric


@dataclass(frozen=True)
class Table:
    """Settings, grid and seeds from the top of a sweep file, a variant, or the command line."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    """The fixed values, by a key of `--set`, a flag's name, or `recipe`."""
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """The values to try, under the same keys as `settings`."""
    seeds: Sequence[int] = ()
    folder: Path = Path()
    """The folder that the table's paths are relative to."""


@dataclass(frozen=True)
class Description:
    common: Table = Table()
    variants: Mapping[str, Table] = field(default_factory=dict)
    metric: Metric | None = None
    """The figure that the runs are ranked by, from the key `metric` at the top of the file."""


def read_sweep(name: str | Path) -> Description:
    """Read a sweep by its registered name or its path."""
    tables, path = read_config("sweep", name)
    folder = utils.real_path(path).parent
    variants = tables.pop("variants", {})
    metric = tables.pop("metric", None)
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
        None if metric is None else Metric.parse(metric),
    )


def argument_table(
    settings: Mapping[str, Any], grid: Mapping[str, Iterable[Any]], seeds: Iterable[int] | None
) -> Table:
    """Return the `Table` of the arguments that are passed in addition to a sweep's file."""
    axes = {
        k: v if isinstance(v, str) or not isinstance(v, Iterable) else [*v] for k, v in grid.items()
    }
    tables = {"grid": axes} | ({} if seeds is None else {"seeds": list(seeds)})
    return replace(_table(tables, Path(), "The command line"), settings=settings)


def _table(tables: Mapping[str, Any], folder: Path, where: str) -> Table:
    settings = dict(tables)
    grid = settings.pop("grid", {})
    seeds = settings.pop("seeds", None)
    if not isinstance(grid, dict):
        raise UserError(f'{where}: the grid is a table, as in grid.composer = ["sum", "none"].')
    grid = {_normalise_key(key): values for key, values in utils.flatten(grid).items()}
    if "metric" in grid or "metric" in settings:
        raise UserError(
            f"{where}: one metric ranks the whole sweep, so give it with --metric or at the top "
            "of the file. To choose a run's epoch by a metric, set train.metric."
        )
    for key in ("seeds", "seed", "train.seed"):
        if key in grid and seeds is not None:
            raise UserError(f"{where}: the seeds are given twice.")
        seeds = grid.pop(key, seeds)
    if seeds is not None and {"seed", "train.seed"} & settings.keys():
        raise UserError(f"{where}: the seeds are given twice.")
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise UserError(f"{where}: the grid's '{key}' needs a list of one or more values.")
    if seeds is not None and not (
        isinstance(seeds, list) and seeds and all(type(seed) is int for seed in seeds)
    ):
        raise UserError(f"{where}: the seeds are a list of whole numbers, as in [0, 1, 2].")
    settings = {_normalise_key(key): value for key, value in utils.flatten(settings).items()}
    return Table(settings, grid, tuple(dict.fromkeys(seeds or ())), folder)


def _normalise_key(key: str) -> str:
    """Normalise a key: a flag's dashes become underscores, and `extends` becomes `recipe`."""
    if "." in key:
        return key
    return "recipe" if key == "extends" else key.replace("-", "_")
