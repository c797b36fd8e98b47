"""How one dataset differs from another."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from czsl_core.common.errors import listed
from czsl_core.data.dataset import SPLITS, Dataset

_Row = tuple[str, int, int, int]
"""A photo's digest, its attribute and object ids, and its split."""


def data_change(stored: Dataset, found: Dataset) -> str:
    """Return sentences on how the photos, labels or splits differ, or "" if they do not.

    Photos are compared by content, so they may have been moved or renamed.
    """
    label_map = found.vocabulary.map_to(stored.vocabulary)
    before = _rows(stored, stored.labels)
    now = _rows(found, label_map.pairs(found.labels))
    gone = _unmatched_images(stored, before, now)
    new = _unmatched_images(found, now, before)
    changes = {
        "Changed in content, label or split": gone & new,
        "Gone": gone - new,
        "New": new - gone,
    }
    sentences = [f"{what}: {listed(sorted(names), 5)}." for what, names in changes.items() if names]
    if any(stored.pairs[split].tolist() != found.pairs[split].tolist() for split in SPLITS):
        sentences.append("The splits' pairs differ.")
    return " ".join(sentences)


def _rows(dataset: Dataset, labels: NDArray[np.int64]) -> list[_Row]:
    attributes, objects = labels.T.tolist()
    return list(zip(dataset.digests, attributes, objects, dataset.splits.tolist(), strict=True))


def _unmatched_images(dataset: Dataset, rows: list[_Row], others: list[_Row]) -> set[str]:
    """Return the paths of the dataset's `rows` that occur more often there than in `others`."""
    surplus = Counter(rows) - Counter(others)
    return {image for image, row in zip(dataset.images, rows, strict=True) if row in surplus}
