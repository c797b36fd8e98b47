"""Writing the files of `czsl compare --paper` and `--plot`."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from czsl_core import UserError, utils
from czsl_tools.comparison.finding import as_paths
from czsl_tools.comparison.metric_rows import lacking, worlds_with
from czsl_tools.comparison.tables import WORLDS
from czsl_tools.metric import Metric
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
    metric: str | None = None,
    published: str | Path | None = None,
    ticks: bool | None = None,
) -> None:
    """Write one LaTeX table of methods by datasets, as `czsl compare --paper` does.

    Args:
        runs: Runs, sweeps, or folders of them.
        file: The .tex file.
        world: "closed", "open", or another that the runs have scored.
        split: "val" or "test". By default, test if every run has scored it.
        metric: A figure to add as a column, such as "EVALUATOR.NAME". A leading "-" means that
            lower is better.
        published: A table of papers' results: method, dataset, auc, hm, seen, unseen and any world.
        ticks: Whether to tick each row's parts. By default, only in an ablation.
    """
    path = table_target(file)
    results = _arranged(runs, split, world, metric)
    theirs = read_published(Path(published).expanduser(), world) if published else []
    if theirs and (results.split != "test" or results.rows[0].settings["evaluation.top_k"] > 1):
        raise UserError("Published results are top-1 on the test split, and these runs' are not.")
    text = table.paper_table(results, world, theirs, methods.ticks(results.methods, ticks))
    known = set(map(name_key, results.datasets))
    others = sorted({each.dataset for each in theirs if name_key(each.dataset) not in known})
    if others:
        logger.warning(f"No run is on {utils.listed(others)}, so those results are left out.")
    utils.write_target(path, text)


def write_plot(
    runs: Runs,
    file: str | Path,
    *,
    world: str = "closed",
    split: str | None = None,
    metric: str | None = None,
    bootstrap: int = 1000,
) -> None:
    """Plot seen–unseen curves, or a sweep over one number, as `czsl compare --plot` does.

    Args:
        runs: Runs, sweeps, or folders of them.
        file: A .pdf, .png or .svg file.
        world: "closed", "open", or another that the runs have scored.
        split: "val" or "test". By default, test if every run has scored it, and a sweep over one
            number shows validation too.
        metric: A figure, such as "EVALUATOR.NAME", to plot against the swept number in place of
            the exact AUC, or to give in the curves' legend.
        bootstrap: Resamples for a sweep's intervals. 0 gives none.
    """
    from czsl_tools.paper import plot

    path = plot_target(file)
    results = _arranged(runs, split, world, metric)
    splits = [split] if split else list(dict.fromkeys(["val", results.split]))
    utils.write_target(path, plot.plot(results, world, splits, bootstrap, path.suffix[1:].lower()))


def table_target(file: str | Path) -> Path:
    """Return the path of a paper's table, or raise `UserError` if it cannot be written."""
    return _target(file, ["tex"])


def plot_target(file: str | Path) -> Path:
    """Return the path of a plot, or raise `UserError` if it cannot be written."""
    return _target(file, ["pdf", "png", "svg"])


def _arranged(runs: Runs, split: str | None, world: str, metric: str | None) -> methods.Results:
    if world not in WORLDS:
        raise UserError(f"Unknown world '{world}'. {utils.did_you_mean(world, WORLDS)}")
    results = methods.arranged(as_paths(runs), split, world)
    for note in results.notes:
        logger.warning(note)
    if metric is None:
        return results
    chosen = Metric.parse(metric)
    worlds = worlds_with(chosen, results.rows, [results.split])
    if world not in worlds:
        raise UserError(
            f"No run has '{chosen.name}' in the {world} world. Use --world {worlds[0]}."
        )
    note = lacking(chosen, results.rows, results.split, world)
    if note:
        logger.warning(note)
    return replace(results, metric=chosen)


def _target(file: str | Path, suffixes: list[str]) -> Path:
    path = Path(file).expanduser()
    if path.suffix[1:].lower() not in suffixes:
        raise UserError(f"Give {path} the suffix .{' or .'.join(suffixes)}.")
    utils.check_target(path)
    return path
