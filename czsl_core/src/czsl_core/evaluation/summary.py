"""The layout of one world's entry in metrics.json."""

from collections.abc import Mapping
from typing import Any

from czsl_core.data.dataset import Dataset
from czsl_core.evaluation.bias import by_column
from czsl_core.evaluation.metrics import compute_metrics
from czsl_core.parts.outcome import Outcome

_RESERVED = ("interval", "threshold", "columns", "calibration")
"""Keys that only some entries have. No evaluator's metrics go under them."""


def column_metrics(
    outcome: Outcome, dataset: Dataset, split: str, biases: Mapping[str, float]
) -> dict[str, Any]:
    """Return what several attribute columns add to a world's metrics. One column adds nothing.

    Args:
        outcome: The split's outcome, with the columns' biases in its scores.
        dataset: The data that was scored.
        split: "val" or "test".
        biases: Each column's bias, by its title.
    """
    outcomes = by_column(outcome, dataset.vocabulary)
    if not outcomes:
        return {}
    # A photo has a row in each column, and counts as unseen if one of them is.
    ids = dataset.ids(split)
    unseen = dataset.count_photos(ids[~outcome.seen.numpy()])
    photos = {"seen": dataset.count_photos(ids) - unseen, "unseen": unseen}
    columns = {}
    for title, column_outcome in outcomes.items():
        columns[title] = compute_metrics(column_outcome)
        columns[title]["calibrated"]["bias"] = biases[title]
    return {"photos": photos, "columns": columns}


def add_evaluator_metrics(summary: dict[str, Any], name: str, metrics: dict[str, Any]) -> None:
    """Put an evaluator's metrics under its name or, if czsl uses that key, `evaluator/NAME`."""
    if name in summary or name in _RESERVED:
        name = f"evaluator/{name}"
    summary[name] = metrics
