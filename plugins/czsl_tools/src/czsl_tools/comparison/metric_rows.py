"""The figure of `--metric` for rows of runs: its mean over seeds, and which rows lack it."""

from collections.abc import Sequence
from typing import Any

from czsl_core import list_parts, utils
from czsl_tools.comparison.rows import Row, spread
from czsl_tools.comparison.tables import SPLITS, WORLDS
from czsl_tools.metric import Metric, figures_of


def metric_spread(metric: Metric, row: Row, split: str, world: str) -> dict[str, Any] | None:
    """Return the metric's `spread` over a row's seeds, or None if any of them lacks it.

    Args:
        metric: The figure.
        row: The runs.
        split: "val" or "test".
        world: Such as "closed".
    """
    values = []
    for run in row.runs:
        value = metric.value(run.metrics.get(split, {}).get(world, {}))
        if value is None:
            return None
        values.append(value)
    return spread(values)


def metric_mean(metric: Metric, row: Row, split: str, world: str) -> float | None:
    """Return the mean of `metric_spread`, or None.

    Args:
        metric: The figure.
        row: The runs.
        split: "val" or "test".
        world: Such as "closed".
    """
    found = metric_spread(metric, row, split, world)
    return None if found is None else found["mean"]


def worlds_with(metric: Metric, rows: Sequence[Row], splits: Sequence[str]) -> list[str]:
    """Return the worlds in which some run has the metric. Raise `UserError` if there is none."""
    entries = [
        (world, run.metrics.get(split, {}).get(world, {}))
        for world in WORLDS
        for split in splits
        for row in rows
        for run in row.runs
    ]
    worlds = [world for world, entry in entries if metric.value(entry) is not None]
    if worlds:
        return list(dict.fromkeys(worlds))
    names = {name for _, entry in entries for name in figures_of(entry)}
    where = " or ".join(SPLITS[split] for split in splits)
    problem = f"No run has a number named '{metric.name}' in its {where} metrics."
    if any(metric.name in utils.flatten(entry) for _, entry in entries):
        problem += (
            " It is there, but as a list, as text or as null. An AUC, for example, is null without "
            "photos of both seen and unseen pairs."
        )
    was_used = any(name.startswith(f"{metric.evaluator}.") for name in names)
    if metric.evaluator and list_parts("evaluator", metric.evaluator) and not was_used:
        problem += f" A run has it only if it was made with --evaluator {metric.evaluator}."
    raise metric.unknown(names, problem)


def lacking(metric: Metric, rows: Sequence[Row], split: str, world: str) -> str:
    """Return a sentence that names the rows without the metric, or "" if all have it.

    Args:
        metric: The figure.
        rows: The rows of runs.
        split: "val" or "test".
        world: Such as "closed".
    """
    names = [f"'{row.name}'" for row in rows if metric_spread(metric, row, split, world) is None]
    if not names:
        return ""
    return (
        f"'{metric.name}' is missing from the {SPLITS[split]} metrics of {utils.listed(names)}, "
        "for one seed or more."
    )
