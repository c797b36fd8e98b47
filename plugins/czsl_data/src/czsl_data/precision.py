"""Each label's precision and recall."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any


def label_metrics(
    predicted: Iterable[str], truths: Iterable[Collection[str]]
) -> dict[str, dict[str, Any]]:
    """Return by label its `photos`, and its `precision`, `recall` and `f1` in percent.

    `truths` has each photo's true labels. A share of no photos is None.
    """
    predicted_counts = Counter[str]()
    true_counts = Counter[str]()
    hits = Counter[str]()
    for label, true_labels in zip(predicted, truths, strict=True):
        predicted_counts[label] += 1
        true_counts.update(set(true_labels))
        if label in true_labels:
            hits[label] += 1
    return {
        label: {
            "photos": true_counts[label],
            "precision": _percent(hits[label], predicted_counts[label]),
            "recall": _percent(hits[label], true_counts[label]),
            "f1": _percent(2 * hits[label], predicted_counts[label] + true_counts[label]),
        }
        for label in sorted(predicted_counts.keys() | true_counts.keys())
    }


def _percent(count: int, total: int) -> float | None:
    return round(100 * count / total, 2) if total else None
