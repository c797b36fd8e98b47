"""What `czsl data inspect` reports. Faults in the data are findings here, not errors."""

import hashlib
import math
from dataclasses import replace
from typing import Any

import numpy as np

from czsl_core.data.checking import check_photos
from czsl_core.data.dataset import SPLITS, Dataset
from czsl_core.data.formats import Records
from czsl_core.data.health import absent_from_training, divided, is_seen, obstacles
from czsl_core.data.loading import dataset_of, read_records
from czsl_core.data.odd_labels import list_like, lookalikes
from czsl_core.data.photos import MISSING
from czsl_core.data.settings import DataSettings
from czsl_core.data.splitting import CannotSplit


def inspect_data(settings: DataSettings) -> dict[str, Any]:
    """A report for JSON. Bad photos are part of the counts unless the settings skip them."""
    records = read_records(settings)
    checked = check_photos(records.root, records.images)
    if not (settings.skip_bad_photos and checked.digests):
        for image in checked.faults:
            checked.digests[image] = hashlib.sha256(ascii(image).encode()).hexdigest()[:32]
    try:
        dataset = dataset_of(records, checked, settings)
        split, problems = "given" if records.splits else "drawn", obstacles(dataset)
    except CannotSplit as error:
        everything = replace(records, splits=["train"] * len(records.images))
        dataset = dataset_of(everything, checked, settings)
        split, problems = "none", [str(error)]
    faults = sorted(checked.faults.items())
    absent_attributes, absent_objects = absent_from_training(dataset)
    return {
        **counts_of(dataset),
        "split": split,
        "obstacles": problems,
        "left_out": dict(dataset.left_out),
        "long_tail": _long_tail(dataset),
        "missing_photos": [image for image, reason in faults if reason == MISSING],
        "unreadable_photos": [
            {"image": image, "reason": reason} for image, reason in faults if reason != MISSING
        ],
        "shared_between_splits": _copies(dataset, dataset.splits.tolist()),
        "labelled_differently": _copies(dataset, list(map(tuple, dataset.labels.tolist()))),
        "groups_between_splits": _divided_groups(records),
        "absent_from_training": {"attributes": absent_attributes, "objects": absent_objects},
        **_odd_labels(dataset),
    }


def counts_of(dataset: Dataset) -> dict[str, Any]:
    """The figures of the papers' tables."""
    seen_pairs = {split: is_seen(dataset, dataset.pairs[split]) for split in SPLITS}
    seen_photos = is_seen(dataset, dataset.labels)
    return {
        "images": {split: len(dataset.ids(split)) for split in SPLITS},
        "attributes": len(dataset.attributes),
        "objects": len(dataset.objects),
        "seen_pairs": {split: int(seen.sum()) for split, seen in seen_pairs.items()},
        "unseen_pairs": {split: int((~seen).sum()) for split, seen in seen_pairs.items()},
        "unseen_images": {s: int((~seen_photos[dataset.ids(s)]).sum()) for s in SPLITS},
    }


def _pair_name(dataset: Dataset, attribute: int, thing: int) -> dict[str, str]:
    return {"attribute": dataset.attributes[attribute], "object": dataset.objects[thing]}


def _long_tail(dataset: Dataset) -> dict[str, Any] | None:
    """Training photos per pair."""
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


def _copies(dataset: Dataset, sides: list[Any]) -> list[list[dict[str, str]]]:
    """Each set of identical photos that disagree about `sides`."""
    return [
        [
            {
                "image": dataset.images[i],
                "split": SPLITS[dataset.splits[i]],
                **_pair_name(dataset, *dataset.labels[i]),
            }
            for i in copies
        ]
        for copies in divided(dataset.digests, sides)
    ]


def _divided_groups(records: Records) -> list[str]:
    if not (records.groups and records.splits):
        return []
    found = divided(map(str.casefold, records.groups), records.splits)
    return sorted(records.groups[places[0]] for places in found)


def _odd_labels(dataset: Dataset) -> dict[str, Any]:
    alike: list[dict[str, Any]] = []
    lists = []
    for column, (kind, names) in enumerate(
        (("attribute", dataset.attributes), ("object", dataset.objects))
    ):
        counts = np.bincount(dataset.labels[:, column], minlength=len(names)).tolist()
        for both in lookalikes(names):
            ids = sorted(both, key=counts.__getitem__)
            labels, images = [names[i] for i in ids], [counts[i] for i in ids]
            alike.append({"kind": kind, "labels": labels, "images": images})
        lists += [{"kind": kind, "label": name} for name in list_like(names)]
    # A rare label beside a common one is the likeliest slip.
    alike.sort(key=lambda each: each["images"][0] / max(each["images"][1], 1))
    return {"similar_labels": alike, "list_labels": lists}
