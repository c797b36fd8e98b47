"""Seen–unseen curves, or a metric against the one number that a sweep varies."""

import io
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import matplotlib
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from czsl_core import bootstrap, confidence_interval, utils
from czsl_tools.comparison.metric_rows import metric_mean
from czsl_tools.comparison.rows import Row, differing_settings, spread
from czsl_tools.comparison.tables import SPLITS, WORLDS
from czsl_tools.metric import Metric, decimals_for
from czsl_tools.paper.methods import Results

_DASHES = ("-", "--", ":", "-.")
_EXACT_AUC = Metric("exact.auc")
_BOOTSTRAPPED = {"exact.auc": "auc", "exact.best_hm": "best_hm"}
"""The only metrics that have an interval, with their keys in `confidence_interval`."""


def plot(results: Results, world: str, splits: Sequence[str], draws: int, form: str) -> bytes:
    """Return the file of a figure with a panel for each dataset.

    Args:
        results: The runs, by method and dataset.
        world: The world whose metrics are shown.
        splits: The splits that each get a line, in a sweep over one number.
        draws: The number of resamples for the intervals of such a sweep.
        form: "pdf", "png" or "svg".
    """
    # Names stay text, and a PDF has no Type 3 fonts, which publishers refuse.
    with matplotlib.rc_context({"text.parse_math": False, "pdf.fonttype": 42, "font.size": 9}):
        count = len(results.datasets)
        figure = Figure(figsize=(4.2 * count, 3.4), layout="constrained")
        for place, dataset in enumerate(results.datasets, 1):
            rows = [method.rows[dataset] for method in results.methods if dataset in method.rows]
            axes = figure.add_subplot(1, count, place)
            title = f"{dataset}, {WORLDS[world].lower()}"
            swept = swept_number(rows)
            if swept:
                lines = _against_number(axes, *swept, results.metric, world, splits, draws)
            else:
                lines = _curves(axes, rows, results.metric, results.split, world)
                title += f", {SPLITS[results.split]} split"
            axes.set_title(utils.printable(title), fontsize=9)
            legend = axes.legend([line for line, _ in lines], ["x"] * len(lines), fontsize=7)
            for text, (_, name) in zip(legend.get_texts(), lines, strict=True):
                text.set_text(utils.printable(name))  # A label that begins with _ would be hidden.
            axes.grid(alpha=0.3)
        file = io.BytesIO()
        figure.savefig(file, format=form, dpi=200)
    return file.getvalue()


def swept_number(rows: Sequence[Row]) -> tuple[str, list[list[Row]]] | None:
    """Return the one numeric setting that varies, and the sets of rows that differ only in it."""
    found = []
    for key, values in differing_settings(rows).items():
        if len(values) == len(rows) and all(type(each) in (int, float) for each in values.values()):
            groups = defaultdict(list)
            for row in sorted(rows, key=lambda row: values[row.name]):
                groups[json.dumps(row.settings | {key: None}, sort_keys=True)].append(row)
            if all(len(group) > 1 for group in groups.values()):
                found.append((key, list(groups.values())))
    return found[0] if len(found) == 1 else None


def _curves(
    axes: Axes, rows: Sequence[Row], metric: Metric | None, split: str, world: str
) -> list[tuple[Any, str]]:
    legends = _legends(rows, metric, split, world)
    lines = []
    for place, row in enumerate(rows):
        style: dict[str, Any] = {"color": f"C{place % 10}", "linestyle": _DASHES[place // 10 % 4]}
        for run in row.runs:
            outcome = run.outcome(split, world)
            seen, unseen = outcome.accuracies(outcome.biases())
            [line] = axes.plot(100 * unseen, 100 * seen, lw=0.8 if row.runs[1:] else 1.4, **style)
        lines.append((line, legends[place]))
    axes.set(xlabel="Unseen accuracy, %", ylabel="Seen accuracy, %", xlim=(0, None), ylim=(0, None))
    return lines


def _legends(rows: Sequence[Row], metric: Metric | None, split: str, world: str) -> list[str]:
    """Return each row's name with its AUC and any chosen metric."""
    areas = [spread([run.metrics[split][world]["auc"] for run in row.runs]) for row in rows]
    figures = [f"AUC {area['mean']:.1f}" for area in areas]
    if metric is not None and metric.name != "auc":
        means = [metric_mean(metric, row, split, world) for row in rows]
        decimals = decimals_for(mean for mean in means if mean is not None)
        for index, mean in enumerate(means):
            number = "missing" if mean is None else f"{mean:z.{decimals}f}"
            figures[index] += f", {metric.name} {number}"
    return [f"{row.name} ({text})" for row, text in zip(rows, figures, strict=True)]


def _against_number(
    axes: Axes,
    key: str,
    groups: list[list[Row]],
    metric: Metric | None,
    world: str,
    splits: Sequence[str],
    draws: int,
) -> list[tuple[Any, str]]:
    metric = metric or _EXACT_AUC
    has_interval = bool(draws) and metric.name in _BOOTSTRAPPED
    lines = []
    for place, rows in enumerate(groups):
        values = [row.settings[key] for row in rows]
        shared = []
        if len(groups) > 1:
            shared = [p for p in rows[0].name.split(", ") if p in rows[1].name.split(", ")]
        for order, split in enumerate(splits):
            colour = f"C{(place if groups[1:] else order) % 10}"
            means = [metric_mean(metric, row, split, world) for row in rows]
            heights = [math.nan if mean is None else mean for mean in means]  # NaN leaves a gap.
            [line] = axes.plot(values, heights, marker="o", ms=4, c=colour, ls=_DASHES[order])
            lines.append((line, ", ".join([*shared, SPLITS[split]])))
            if has_interval:
                intervals = [_interval(row, metric, split, world, draws) for row in rows]
                low, high = zip(*intervals, strict=True)
                axes.fill_between(values, low, high, color=colour, alpha=0.15, linewidth=0)
    ticks = sorted({row.settings[key] for rows in groups for row in rows})
    positive = [tick for tick in ticks if tick > 0]
    if positive and positive[-1] >= 30 * positive[0] and ticks[0] >= 0:
        if ticks[0] == 0:
            axes.set_xscale("symlog", linthresh=positive[0])
        else:
            axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    label = "Exact AUC, %" if metric.name == _EXACT_AUC.name else utils.printable(metric.name)
    if metric.lower_is_better:
        label += " (lower is better)"
    if has_interval:
        label += ", with its 95% interval"
    axes.set(xlabel=key, ylabel=label)
    return lines


def _interval(row: Row, metric: Metric, split: str, world: str, draws: int) -> list[float]:
    drawn = torch.stack([bootstrap(run.outcome(split, world), draws) for run in row.runs])
    return confidence_interval(drawn.mean(0))[_BOOTSTRAPPED[metric.name]]
