"""The report of `czsl data inspect`. Faults in the data are findings here, not errors."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from czsl_core import SPLITS, Dataset, scan_data
from czsl_data.flags import data_settings, refuse_idle_seed
from czsl_data.odd_labels import list_like, lookalikes, may_mean_none


def inspect_data(path: str | Path, **flags: Any) -> dict[str, Any]:
    """Count the photos and pairs at `path`, and list what looks wrong.

    Args:
        path: A table, a folder of photos, a benchmark's folder, or "demo".
        **flags: How to read it: any field of `DataSettings`, such as `attribute_column`.

    Returns:
        What `czsl data inspect --json` prints. Bad photos count unless they are skipped.
    """
    scan = scan_data(data_settings(path, flags))
    dataset = scan.dataset
    if scan.split == "given":
        refuse_idle_seed(dataset, flags)
    absent_attributes, absent_objects = dataset.absent_from_training()
    return {
        **counts_of(dataset),
        "reading": dict(scan.reading),
        "split": scan.split,
        "obstacles": scan.obstacles,
        "left_out": dict(dataset.left_out),
        "long_tail": _long_tail(dataset),
        "missing_photos": scan.missing_photos,
        "unreadable_photos": [
            {"image": image, "reason": reason} for image, reason in scan.unreadable_photos.items()
        ],
        "shared_between_splits": _copies(dataset, scan.shared_photos),
        "labelled_differently": _copies(dataset, scan.conflicting_photos),
        "near_copies_between_splits": _copies(dataset, scan.near_copies),
        "groups_between_splits": scan.shared_groups,
        "absent_from_training": {"attributes": absent_attributes, "objects": absent_objects},
        **_odd_labels(dataset),
    }


def counts_of(dataset: Dataset) -> dict[str, Any]:
    """Return the counts of photos, labels and pairs that the papers' dataset tables list."""
    counts: dict[str, Any] = {
        "images": {},
        "attributes": len(dataset.attributes),
        "objects": len(dataset.objects),
        "seen_pairs": {},
        "unseen_pairs": {},
        "unseen_images": {},
    }
    for split in SPLITS:
        rows = dataset.ids(split)
        unseen_rows = rows[~dataset.is_seen(dataset.labels[rows])]
        is_seen = dataset.is_seen(dataset.pairs[split])
        counts["images"][split] = dataset.count_photos(rows)
        counts["seen_pairs"][split] = int(is_seen.sum())
        counts["unseen_pairs"][split] = int((~is_seen).sum())
        counts["unseen_images"][split] = dataset.count_photos(unseen_rows)
    if dataset.partial:
        counts["partial_images"] = dataset.count_partial_photos()
    if dataset.columns:
        vocabulary = dataset.vocabulary
        counts["columns"] = {
            title: len(vocabulary.attribute_ids(column))
            for column, title in enumerate(vocabulary.columns)
        }
    return counts


def _pair_name(dataset: Dataset, attribute: int, object_: int) -> dict[str, str]:
    return {"attribute": dataset.attributes[attribute], "object": dataset.objects[object_]}


def _long_tail(dataset: Dataset) -> dict[str, Any] | None:
    """Summarise the training photos per pair, or return None if there are none."""
    pairs, counts = np.unique(dataset.labels[dataset.ids("train")], axis=0, return_counts=True)
    if not len(counts):
        return None
    order = np.argsort(counts, kind="stable")
    head = counts[order[-math.ceil(len(counts) / 5) :]]
    return {
        "fewest": int(counts.min()),
        "median": float(np.median(counts)),
        "most": int(counts.max()),
        "pairs_under_5": int((counts < 5).sum()),
        "pairs_without_photos": len(dataset.pairs["train"]) - len(counts),
        "percent_in_commonest_fifth": round(float(100 * head.sum() / counts.sum()), 1),
        "rarest": [{**_pair_name(dataset, *pairs[i]), "images": int(counts[i])} for i in order[:5]],
    }


def _copies(dataset: Dataset, sets: list[list[int]]) -> list[list[dict[str, str]]]:
    """Describe each set of identical photos. A set of one is a photo with several attributes."""

    def describe(row: int, attribute: int) -> dict[str, str]:
        return {
            "image": dataset.images[row],
            "split": SPLITS[dataset.splits[row]],
            **_pair_name(dataset, attribute, dataset.labels[row, 1]),
        }

    described = []
    for rows in sets:
        photos = [describe(row, dataset.labels[row, 0]) for row in rows]
        if len(rows) == 1:
            others = dataset.other_attributes.get(rows[0], ())
            photos += [describe(rows[0], attribute) for attribute in others]
        described.append(photos)
    return described


def _odd_labels(dataset: Dataset) -> dict[str, Any]:
    alike: list[dict[str, Any]] = []
    lists, empty = [], []
    for kind, names, label_ids in (
        ("attribute", dataset.attributes, dataset.labels[:, 0]),
        ("object", dataset.objects, dataset.labels[:, 1]),
    ):
        counts = np.bincount(label_ids, minlength=len(names)).tolist()
        for both in lookalikes(names):
            rarer, commoner = sorted(both, key=counts.__getitem__)
            labels = [names[rarer], names[commoner]]
            images = [counts[rarer], counts[commoner]]
            alike.append({"kind": kind, "labels": labels, "images": images})
        lists += [{"kind": kind, "label": name} for name in list_like(names)]
        empty += [{"kind": kind, "label": name} for name in names if may_mean_none(name)]
    # A rare label beside a common one is the likeliest slip.
    alike.sort(key=lambda each: each["images"][0] / max(each["images"][1], 1))
    return {"similar_labels": alike, "list_labels": lists, "empty_labels": empty}
