"""Writing the files of `czsl compare --paper` and `--plot`."""

import logging
from collections.abc import Iterable
from pathlib import Path

from czsl_core import UserError, utils
from czsl_tools.comparison.tables import WORLDS
from czsl_tools.paper import methods, table
from czsl_tools.paper.published import name_key, read_published

logger = logging.getLogger(__name__)

Runs = str | Path | Iterable[str | Path]


def write_paper_table(
    runs: Runs,
    file: str | Path,
    *,
    world: str = "closed",
    split: str | None = None,
    published: str | Path | None = None,
    ticks: bool | None = None,
) -> None:
    """Write one LaTeX table of methods by datasets, as `czsl compare --paper` does.

    Args:
        runs: Runs, sweeps, or folders of them.
        file: The .tex file.
        world: "closed", "open", or another that the runs have scored.
        split: "val" or "test". Unset, test if every run has scored it.
        published: A table of papers' results: method, dataset, auc, hm, seen, unseen and any world.
        ticks: Whether to tick each row's parts. Unset, only in an ablation.
    """
    path = table_target(file)
    results = _arranged(runs, split, world)
    theirs = read_published(Path(published).expanduser(), world) if published else []
    if theirs and (results.split != "test" or results.rows[0].settings["evaluation.top_k"] > 1):
        raise UserError("Published results are top-1 on the test split, and these runs' are not.")
    text = table.paper_table(results, world, theirs, methods.ticks(results.methods, ticks))
    known = set(map(name_key, results.datasets))
    if others := sorted({each.dataset for each in theirs if name_key(each.dataset) not in known}):
        logger.warning(f"No run is on {utils.listed(others)}, so those results are left out.")
    utils.write_target(path, text)


def write_plot(
    runs: Runs,
    file: str | Path,
    *,
    world: str = "closed",
    split: str | None = None,
    bootstrap: int = 1000,
) -> None:
    """Plot seen–unseen curves, or a sweep over one number, as `czsl compare --plot` does.

    Args:
        runs, world, split: As in `write_paper_table`. Unless told, a sweep shows both splits.
        file: A .pdf, .png or .svg file.
        bootstrap: Resamples for a sweep's intervals. 0 gives none.
    """
    from czsl_tools.paper import plot

    path = plot_target(file)
    results = _arranged(runs, split, world)
    splits = [split] if split else list(dict.fromkeys(["val", results.split]))
    utils.write_target(path, plot.plot(results, world, splits, bootstrap, path.suffix[1:].lower()))


def table_target(file: str | Path) -> Path:
    """Return the path of a paper's table, or raise `UserError` if it cannot be written."""
    return _target(file, ["tex"])


def plot_target(file: str | Path) -> Path:
    """Return the path of a plot, or raise `UserError` if it cannot be written."""
    return _target(file, ["pdf", "png", "svg"])


def _arranged(runs: Runs, split: str | None, world: str) -> methods.Results:
    if world not in WORLDS:
        raise UserError(f"Unknown world '{world}'. {utils.did_you_mean(world, WORLDS)}")
    paths = map(Path, [runs] if isinstance(runs, str | Path) else runs)
    for note in (results := methods.arranged(paths, split, world)).notes:
        logger.warning(note)
    return results


def _target(file: str | Path, suffixes: list[str]) -> Path:
    path = Path(file).expanduser()
    if path.suffix[1:].lower() not in suffixes:
        raise UserError(f"Give {path} the suffix .{' or .'.join(suffixes)}.")
    utils.check_target(path)
    return path
