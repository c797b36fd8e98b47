"""Photo fingerprints: the digests, groups and thumbnails by which a run recognises its photos."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from czsl_core import Dataset, DataSettings, RunFolder, UserError
from czsl_data.loading.checking import check_photos
from czsl_data.loading.reading import quietly, read_records
from czsl_data.runs.settings import stored_data_settings
from czsl_data.splits.groups import find_groups, group_names, splits_in

THUMBNAILS = "thumbnails.safetensors"
_FIRST_FORMAT_WITH_GROUPS = 3


def thumbnail_tensors(dataset: Dataset) -> dict[str, Tensor]:
    """Return the content of a run's `THUMBNAILS` file."""
    digests = sorted(dataset.thumbnails)
    return {
        "digests": _byte_rows([bytes.fromhex(digest) for digest in digests]),
        "values": _byte_rows([dataset.thumbnails[digest] for digest in digests]),
    }


def _byte_rows(rows: list[bytes]) -> Tensor:
    width = len(rows[0]) if rows else 0
    return torch.tensor(np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), width))


def _stored_thumbnails(folder: RunFolder) -> dict[str, bytes]:
    tensors = folder.read(THUMBNAILS)
    rows = zip(tensors["digests"].numpy(), tensors["values"].numpy(), strict=True)
    return {digest.tobytes().hex(): thumbnail.tobytes() for digest, thumbnail in rows}


def identified_dataset(folder: RunFolder) -> Dataset:
    """Return a run's dataset, with its photos' groups and thumbnails."""
    return with_fingerprints(folder, folder.dataset, stored_data_settings(folder))


def earlier_dataset(run: Path) -> Dataset:
    """Return the `identified_dataset` of the run that `data.split_of` names."""
    folder = RunFolder(run)
    if not folder.begun:
        raise UserError(
            f"Cannot read the split of the earlier run {run}: it has no run.json. If it has "
            "moved, add --from with its new path."
        )
    folder.require_photos("take the split of")
    return identified_dataset(folder)


def followed_run(settings: DataSettings) -> RunFolder | None:
    """Return the run that `settings.split_of` names, if it names one and that is still there."""
    if settings.split_of is None:
        return None
    folder = RunFolder(settings.split_of)
    folder.require_photos("take the split of")
    return folder if folder.begun else None


def splits_of(folder: RunFolder, data: Dataset) -> dict[str, str]:
    """Return by digest the split that a run gave to each photo of `data` that it knows.

    It knows its own photos, those of the runs that it started from, their near copies, and the
    other photos of their groups. Of several splits, the first counts. A shared run knows none.
    """
    if folder.is_shared:
        return {}
    return splits_in(identified_dataset(folder), data)


def with_fingerprints(folder: RunFolder, dataset: Dataset, settings: DataSettings) -> Dataset:
    """Give a run's dataset its thumbnails and groups.

    What an earlier release did not store is found from the photos that are still at the dataset's
    paths, and from the data that `settings` name.
    """
    if folder.has(THUMBNAILS):
        return replace(dataset, thumbnails=_stored_thumbnails(folder))
    found = check_photos(dataset.root, dataset.images).thumbnails_by_digest()
    thumbnails = {digest: found[digest] for digest in dataset.digests if digest in found}
    earlier = followed_run(settings)
    if earlier and earlier.has(THUMBNAILS):
        thumbnails = _stored_thumbnails(earlier) | thumbnails
    dataset = replace(dataset, thumbnails=thumbnails)
    if folder.info["format"] >= _FIRST_FORMAT_WITH_GROUPS:
        return dataset
    with quietly(), suppress(UserError):
        dataset = _with_group_names(dataset, settings)
    groups = find_groups(dataset.group_names, thumbnails)
    return replace(dataset, groups=tuple(groups.get(digest, "") for digest in dataset.digests))


def _with_group_names(dataset: Dataset, settings: DataSettings) -> Dataset:
    """Read the groups from the data. Photos are matched by path, as a file may be saved anew."""
    records = read_records(settings)
    digest_at = dict(zip(dataset.images, dataset.digests, strict=True))
    digests = [
        digest_at.get(image) or digest_at.get((records.root / image).as_posix(), "")
        for image in records.images
    ]
    names = group_names(records, digests)
    names.pop("", None)
    return replace(dataset, group_names=names, titles=dict(records.titles))
