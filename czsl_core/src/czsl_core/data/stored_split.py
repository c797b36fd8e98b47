"""A dataset as the content of a run's split.json."""

from pathlib import Path
from typing import Any

import numpy as np

from czsl_core.data.dataset import SPLITS, Dataset
from czsl_core.data.partial_rows import PartialRows


def as_json(dataset: Dataset) -> dict[str, Any]:
    return {
        "root": str(dataset.root),
        "attributes": dataset.attributes,
        "objects": dataset.objects,
        "pairs": {split: pairs.tolist() for split, pairs in dataset.pairs.items()},
        "images": dataset.images,
        "digests": dataset.digests,
        "labels": dataset.labels.tolist(),
        "splits": [SPLITS[index] for index in dataset.splits],
        "left_out": dict(dataset.left_out),
        "columns": dataset.columns,
        "attribute_columns": dataset.attribute_columns,
        "other_attributes": list(dataset.other_attributes.items()),
        "former_photos": dict(dataset.former_photos),
        "former_pairs": dataset.former_pairs,
        "groups": dataset.groups,
        "group_names": dict(dataset.group_names),
        "titles": dict(dataset.titles),
        "is_drawn": dataset.is_drawn,
        "partial": _partial_as_json(dataset.partial),
    }


def from_json(split: dict[str, Any]) -> Dataset:
    return Dataset(
        root=Path(split["root"]),
        attributes=tuple(split["attributes"]),
        objects=tuple(split["objects"]),
        images=tuple(split["images"]),
        digests=tuple(split["digests"]),
        labels=np.array(split["labels"], np.int64),
        splits=np.array([SPLITS.index(name) for name in split["splits"]], np.int64),
        pairs={
            name: np.array(pairs, np.int64).reshape(-1, 2) for name, pairs in split["pairs"].items()
        },
        left_out=split["left_out"],
        columns=tuple(split["columns"]),
        attribute_columns=tuple(split["attribute_columns"]),
        other_attributes={row: tuple(ids) for row, ids in split["other_attributes"]},
        former_photos=split["former_photos"],
        former_pairs=tuple(map(tuple, split["former_pairs"])),
        groups=tuple(split["groups"]),
        group_names={
            digest: tuple(map(tuple, each)) for digest, each in split["group_names"].items()
        },
        titles=split["titles"],
        is_drawn=split["is_drawn"],
        partial=_partial_from_json(split["partial"]),
    )


def _partial_as_json(partial: PartialRows) -> dict[str, Any] | None:
    if not partial.were_read:
        return None
    return {
        "images": partial.images,
        "digests": partial.digests,
        "labels": partial.labels.tolist(),
        "withheld": sorted(partial.withheld),
        "groups": dict(partial.groups),
    }


def _partial_from_json(partial: dict[str, Any] | None) -> PartialRows:
    if partial is None:
        return PartialRows(were_read=False)
    return PartialRows(
        images=tuple(partial["images"]),
        digests=tuple(partial["digests"]),
        labels=np.array(partial["labels"], np.int64).reshape(-1, 2),
        withheld=frozenset(partial["withheld"]),
        groups=partial["groups"],
    )
