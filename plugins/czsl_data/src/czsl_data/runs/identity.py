"""What a stored run knows its photos by: their digests, their groups and their thumbnails."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from czsl_core import Dataset, DataSettings, RunFolder, UserError
from czsl_core.utils import nest, validated
from czsl_data.loading.checking import check_photos
from czsl_data.loading.reading import read_records
from czsl_data.splits.groups import find_groups, group_names, splits_in

THUMBNAILS = "thumbnails.safetensors"


def thumbnail_tensors(dataset: Dataset) -> dict[str, Tensor]:
    """Return the content of a run's `THUMBNAILS` file."""
    digests = sorted(dataset.thumbnails)
    rows = [bytes.fromhex(each) for each in digests], [dataset.thumbnails[each] for each in digests]
    shape = len(digests), -1 if digests else 0
    keys, values = (np.frombuffer(b"".join(each), np.uint8).reshape(shape) for each in rows)
    return {"digests": torch.tensor(keys), "values": torch.tensor(values)}


def identified_dataset(folder: RunFolder) -> Dataset:
    """Return a run's dataset, with all that its photos' copies and groups are known by."""
    if not folder.has(THUMBNAILS):
        stored = nest(folder.info["settings"])["data"]
        return _identified(folder.dataset, validated(DataSettings, stored))
    rows = {name: each.numpy() for name, each in folder.read(THUMBNAILS).items()}
    pairs = zip(rows["digests"], rows["values"], strict=True)
    return replace(folder.dataset, thumbnails={k.tobytes().hex(): v.tobytes() for k, v in pairs})


def earlier_dataset(run: Path) -> Dataset:
    """Return the `identified_dataset` of the run that `data.split_of` names."""
    if not (folder := RunFolder(run)).begun:
        raise UserError(
            f"Cannot read the split of the earlier run {run}: it has no run.json. If it has "
            "moved, add --from with its place."
        )
    return identified_dataset(folder)


def splits_of(folder: RunFolder, data: Dataset) -> dict[str, str]:
    """Return by digest the split that a run gave to each photo of `data` that it knows.

    It knows its own photos, those of the runs that it started from, their near copies, and the
    other photos of their groups. Of several splits, the first counts.
    """
    return splits_in(identified_dataset(folder), data)


def _identified(dataset: Dataset, settings: DataSettings) -> Dataset:
    """Find the groups and thumbnails of a run that stored none, in its remaining files."""
    found, names, titles = check_photos(dataset.root, dataset.images), {}, {}
    digests = dict(zip(dataset.images, dataset.digests, strict=True))
    thumbnails = {d: found.thumbnails[i] for i, d in digests.items() if found.digests.get(i) == d}
    with suppress(UserError):
        records = read_records(settings)
        names = group_names(records, [digests.get(image, "") for image in records.images])
        names.pop("", None)
        titles = dict(records.titles)
    ties = find_groups(names, thumbnails)
    groups = tuple(ties.get(digest, "") for digest in dataset.digests)
    return replace(dataset, groups=groups, group_names=names, thumbnails=thumbnails, titles=titles)
