"""Terminal tables of metrics."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Table

from czsl_core.cli.output import console

_WORLD_LEGENDS = {
    "closed": "closed: a photo's answer is one of the seen pairs or the split's unseen pairs.",
    "open": "open: the answer can be any attribute with any object.",
    "feasible": "feasible: as open, without the pairs that the filter finds implausible.",
    "adapted": "adapted: with test-time adaptation.",
}
_LEGEND = (
    "Seen pairs occur in training, and unseen ones do not. Adding a bias to unseen pairs' scores "
    "trades seen accuracy for unseen. AUC is the area under that curve. Best is the highest value "
    "on it, and HM the harmonic mean of the two accuracies. At the one bias that predictions use, "
    "At bias is seen/unseen accuracy, and Attr. and Obj. are attribute and object accuracy."
)
_PROTOCOL = ("exact", "calibrated", "interval", "photos", "columns", "calibration")
"""The keys of a row's metrics whose tables are not an evaluator's."""
_NOTABLE_GAP = 1.0
"""A gap between the published and the exact AUC of more than this many points is explained."""


def show_metrics(metrics: Mapping[str, Any]) -> None:
    """Print a run's metrics, with a row for each split and world, and what callbacks add."""
    from czsl_core.runs.callback import callback_classes

    rows = {}
    words = set()
    for split in metrics:
        if split not in ("val", "test"):
            continue
        for world, row in metrics[split].items():
            if "auc" in row:  # It is missing if the run lacks a label of every photo.
                name = world.replace("open_feasible", "feasible").replace("_", " ")
                rows[f"{split} {name}"] = row
                words.update(name.split())
    if rows:
        _show_table(rows)
        for word, legend in _WORLD_LEGENDS.items():
            if word in words:
                console.print(legend, style="dim")
        _show_notes(rows)
    for cls in callback_classes():
        cls.show_metrics(metrics)


def show_metric_rows(rows: Mapping[str, Mapping[str, Any]]) -> None:
    """Print a table of metrics, as `czsl_core.score` returns them, with a row for each name."""
    _show_table(rows)
    _show_notes(rows)


def number_table(first: str, *numbers: str) -> Table:
    """Return an empty table with a column of names, titled `first`, and columns of numbers."""
    table = Table(
        first, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False
    )
    for title in numbers:
        table.add_column(title, justify="right", no_wrap=True)
    return table


def format_number(value: float | None, decimals: int = 1) -> str:
    """Format a percentage, or a dash for None."""
    if value is None:
        return "–"
    return f"{value:.{decimals}f}".replace("100.0", "100")


def _show_table(rows: Mapping[str, Mapping[str, Any]]) -> None:
    exact_title = "Exact AUC"
    if any("interval" in metrics for metrics in rows.values()):
        exact_title += "\n(95% interval)"
    top_k = next(iter(rows.values()))["top_k"]
    table = number_table(
        f"Top-{top_k}, %",
        "AUC",
        exact_title,
        "Best\nHM",
        "Best\nseen",
        "Best\nunseen",
        "At bias",
        "Attr.",
        "Obj.",
    )
    for name, metrics in rows.items():
        table.add_row(name, *_cells(metrics))
        for column, column_metrics in metrics.get("columns", {}).items():
            table.add_row(f" {column}", *_cells(column_metrics))
    console.print(table)
    console.print()


def _cells(metrics: Mapping[str, Any]) -> list[str]:
    exact = format_number(metrics["exact"]["auc"])
    if "interval" in metrics:
        low, high = metrics["interval"]["auc"]
        exact += f" ({format_number(low)}–{format_number(high)})"
    at_bias = metrics["calibrated"]
    return [
        format_number(metrics["auc"]),
        exact,
        format_number(metrics["best_hm"]),
        format_number(metrics["best_seen"]),
        format_number(metrics["best_unseen"]),
        f"{format_number(at_bias['seen'])}/{format_number(at_bias['unseen'])}",
        format_number(metrics["attribute_accuracy"]),
        format_number(metrics["object_accuracy"]),
    ]


def _show_notes(rows: Mapping[str, Mapping[str, Any]]) -> None:
    """Print what the columns mean, why the two AUCs differ, and the other evaluators' metrics."""
    console.print(_LEGEND, style="dim")
    explanation = _explain_auc_gap(rows)
    if explanation:
        console.print()
        console.print(explanation)
    for name, metrics in rows.items():
        for evaluator, own in metrics.items():
            if isinstance(own, dict) and evaluator not in _PROTOCOL:
                console.print(f"{name}, {evaluator}: {_brief(own)}", soft_wrap=True)


def _explain_auc_gap(rows: Mapping[str, Mapping[str, Any]]) -> str | None:
    """Return why the published and the exact AUC differ, if they do so notably in any row."""
    shown = list(rows.values())
    for metrics in rows.values():
        shown += metrics.get("columns", {}).values()
    gaps = [each["auc"] - each["exact"]["auc"] for each in shown if each["auc"] is not None]
    gap = max(gaps, key=abs, default=0)
    if abs(gap) <= _NOTABLE_GAP:
        return None
    explanation = (
        f"AUC and Exact AUC differ by up to {abs(gap):.1f} points. AUC is the figure that papers "
        "report: it joins only about 20 points of the curve with straight lines, whereas Exact AUC "
        "uses every point."
    )
    if gap < 0:
        explanation += (
            " The last of those straight lines cuts off the curve's corner, so even a perfect "
            "model can score below 100."
        )
    return explanation


def _brief(metrics: Mapping[str, Any]) -> str:
    """Format the scalar metrics and small groups of them on one line. `--json` has the rest."""
    pieces = []
    for key, value in metrics.items():
        if isinstance(value, int | float):
            pieces.append(f"{key} {_rounded(value)}")
        elif _is_small_group(value):
            pieces.append(f"{key} ({_brief(value)})")
    return ", ".join(pieces)


def _rounded(value: float) -> str:
    """Format a figure with two decimals or, if it is below 1, with four significant digits."""
    if 0 < abs(value) < 1:
        return f"{value:.4g}"
    return str(round(value, 2))


def _is_small_group(value: Any) -> bool:
    if not isinstance(value, dict) or len(value) > 4:
        return False
    return not any(isinstance(each, dict) for each in value.values())
