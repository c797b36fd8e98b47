"""Seen–unseen curves, or the exact AUC against the one number that a sweep varies."""

import io
import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import matplotlib
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from czsl_core import bootstrap, confidence_interval, utils
from czsl_tools.comparison.rows import Row, differing_settings, spread
from czsl_tools.comparison.tables import SPLITS, WORLDS
from czsl_tools.paper.methods import Results

_DASHES = ("-", "--", ":", "-.")


def plot(results: Results, world: str, splits: Sequence[str], draws: int, form: str) -> bytes:
    """Return a figure with a panel for each dataset. A sweep's has a line for each of `splits`."""
    # Names stay text, and a PDF has no Type 3 fonts, which publishers refuse.
    with matplotlib.rc_context({"text.parse_math": False, "pdf.fonttype": 42, "font.size": 9}):
        count = len(results.datasets)
        figure = Figure(figsize=(4.2 * count, 3.4), layout="constrained")
        for place, dataset in enumerate(results.datasets, 1):
            rows = [method.rows[dataset] for method in results.methods if dataset in method.rows]
            axes = figure.add_subplot(1, count, place)
            if swept := swept_number(rows):
                lines = _against_number(axes, *swept, world, splits, draws)
            else:
                lines = _curves(axes, rows, results.split, world)
            title = f"{dataset}, {WORLDS[world].lower()}"
            title += "" if swept else f", {SPLITS[results.split]} split"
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
            found += [(key, [*groups.values()])] * all(len(each) > 1 for each in groups.values())
    return found[0] if len(found) == 1 else None


def _curves(axes: Axes, rows: Sequence[Row], split: str, world: str) -> list[tuple[Any, str]]:
    lines = []
    for place, row in enumerate(rows):
        style: dict[str, Any] = {"color": f"C{place % 10}", "linestyle": _DASHES[place // 10 % 4]}
        for run in row.runs:
            outcome = run.outcome(split, world)
            seen, unseen = outcome.accuracies(outcome.biases())
            [line] = axes.plot(100 * unseen, 100 * seen, lw=0.8 if row.runs[1:] else 1.4, **style)
        area = spread([run.metrics[split][world]["auc"] for run in row.runs])["mean"]
        lines.append((line, f"{row.name} (AUC {area:.1f})"))
    axes.set(xlabel="Unseen accuracy, %", ylabel="Seen accuracy, %", xlim=(0, None), ylim=(0, None))
    return lines


def _against_number(
    axes: Axes, key: str, groups: list[list[Row]], world: str, splits: Sequence[str], draws: int
) -> list[tuple[Any, str]]:
    lines = []
    for place, rows in enumerate(groups):
        values = [row.settings[key] for row in rows]
        shared = [p for p in rows[0].name.split(", ") if p in rows[1].name.split(", ")]
        for order, split in enumerate(splits):
            colour = f"C{(place if groups[1:] else order) % 10}"
            areas = [[r.metrics[split][world]["exact"]["auc"] for r in row.runs] for row in rows]
            means = [spread(each)["mean"] for each in areas]
            [line] = axes.plot(values, means, marker="o", ms=4, c=colour, ls=_DASHES[order])
            lines.append((line, ", ".join([*shared * (len(groups) > 1), SPLITS[split]])))
            if draws:
                low, high = zip(*(_interval(row, split, world, draws) for row in rows), strict=True)
                axes.fill_between(values, low, high, color=colour, alpha=0.15, linewidth=0)
    ticks = sorted({row.settings[key] for rows in groups for row in rows})
    positive = [tick for tick in ticks if tick > 0]
    if positive and positive[-1] >= 30 * positive[0] and ticks[0] >= 0:
        axes.set_xscale("log") if ticks[0] else axes.set_xscale("symlog", linthresh=positive[0])
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlabel=key, ylabel="Exact AUC, %" + ", with its 95% interval" * bool(draws))
    return lines


def _interval(row: Row, split: str, world: str, draws: int) -> list[float]:
    drawn = torch.stack([bootstrap(run.outcome(split, world), draws) for run in row.runs])
    return confidence_interval(drawn.mean(0))["auc"]
