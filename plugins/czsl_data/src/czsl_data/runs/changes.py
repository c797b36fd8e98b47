"""How some data differs from a stored run's. Photos are compared by content, and not by path.

Each difference is a phrase that follows "the data has".
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from czsl_core import SPLITS, Dataset, DataSettings, PartialRows, RunFolder
from czsl_core.utils import listed
from czsl_data.loading.building import split_names
from czsl_data.loading.checked_records import CheckedRecords, read_checked
from czsl_data.loading.earlier import photos_to_add
from czsl_data.loading.labels import encode_labels
from czsl_data.loading.partial import with_partial_records
from czsl_data.runs.fingerprints import followed_run, identified_dataset, splits_of
from czsl_data.splits.groups import find_groups, splits_with_whole_groups
from czsl_data.splits.setting_aside import SET_ASIDE, set_aside_digests


def data_difference(own: Dataset, settings: DataSettings) -> str | None:
    """Return how the data's photos or labels differ from a run's own, or None if they do not."""
    data = read_checked(settings.model_copy(update={"resplit": True}), own)
    return content_difference(own, data, inherited_photos(own, data, settings))


def inherited_photos(own: Dataset, data: CheckedRecords, settings: DataSettings) -> set[str]:
    """Return the photos that a run with these `settings` may have taken from an earlier run."""
    earlier = followed_run(settings)
    if earlier:
        return photos_to_add(data, earlier.dataset, settings)
    if not (own.former_pairs or settings.earlier_photos == "add"):
        return set()
    # With the earlier run gone, all that marks its photos is that their paths are absolute.
    photos = zip(own.images, own.digests, strict=True)
    return {digest for image, digest in photos if Path(image).is_absolute()}


def content_difference(
    own: Dataset, data: CheckedRecords, inherited: Collection[str]
) -> str | None:
    """Compare photos and labels. The data need not have the photos that were `inherited`."""
    new = set(data.digests) - set(own.digests) - set_aside_digests(own)
    if new:
        names = _some_names(data.records.images, data.digests, new)
        return f"{len(new):,} photos that the run lacks ({names})"
    missing = set(own.digests).difference(data.digests, inherited)
    if missing:
        names = _some_names(own.images, own.digests, missing)
        return f"only some of the run's photos, without {len(missing):,} ({names})"
    return _label_difference(own, data)


def _label_difference(own: Dataset, data: CheckedRecords) -> str | None:
    """Compare the labels of the photos that both have."""
    labels = encode_labels(data.records)
    ids = labels.vocabulary.map_to(own.vocabulary).pairs(labels.ids).tolist()
    now = {(digest, *pair) for digest, pair in zip(data.digests, ids, strict=True)}
    before = set()
    for row, (first, object_) in enumerate(own.labels.tolist()):
        for attribute in (first, *own.other_attributes.get(row, ())):
            before.add((own.digests[row], attribute, object_))
    added = {digest for digest, *_ in now - before}
    removed = {digest for digest, *_ in before - now}
    if SET_ASIDE in own.left_out:  # Of identical files with two labels, one may be set aside.
        files = Counter(dict(zip(data.records.images, data.digests, strict=True)).values())
        added = {digest for digest in added if files[digest] == 1}
    changed = (added | removed) & set(own.digests) & set(data.digests)
    if not changed:
        return None
    names = _some_names(data.records.images, data.digests, changed)
    return f"other labels for {len(changed):,} of the run's photos ({names})"


def partial_difference(run: RunFolder, data: CheckedRecords, settings: DataSettings) -> str | None:
    """Compare the rows with one label. The data need not have those that the run inherited."""
    if not run.dataset.partial.were_read:
        return None
    own = identified_dataset(run)
    found = with_partial_records(own, data).partial
    changed = {digest for digest, *_ in _partial_rows(own.partial) ^ _partial_rows(found)}
    changed |= found.withheld ^ own.partial.withheld
    if settings.split_of:
        photos = zip(own.partial.images, own.partial.digests, strict=True)
        inherited = {digest for image, digest in photos if Path(image).is_absolute()}
        earlier = followed_run(settings)
        if earlier:
            inherited.intersection_update(earlier.dataset.partial.digests)
        changed -= inherited.difference(found.digests)
    if not changed:
        return None
    images = own.partial.images + found.images
    names = _some_names(images, own.partial.digests + found.digests, changed)
    return f"{len(changed):,} photos with one label that are new, changed or gone ({names})"


def _partial_rows(partial: PartialRows) -> set[tuple[str, int, int]]:
    attributes, objects = partial.labels.T.tolist()
    return set(zip(partial.digests, attributes, objects, strict=True))


def split_difference(own: Dataset, data: CheckedRecords, settings: DataSettings) -> str | None:
    """Compare the split that the data comes with, if any. `settings` are the run's.

    Photos that an earlier run knew got their split from that run, whatever the data says. If it is
    gone, nothing tells which those are, and the split is not compared.
    """
    difference = _split_difference(own, data, ignored=())
    if difference is None or settings.split_of is None:
        return difference
    earlier = followed_run(settings)
    if earlier is None:
        return None
    known = splits_of(earlier, replace(own, thumbnails=data.thumbnails))
    return _split_difference(own, data, ignored=known)


def _split_difference(own: Dataset, data: CheckedRecords, ignored: Collection[str]) -> str | None:
    records = data.records
    if not records.splits:
        return None if own.is_drawn else "no split, and had one"
    if records.implied_split and own.is_drawn:
        return None  # The split that the paths imply may have been dropped as unusable.
    moved = _moved_photos(own, data).difference(ignored)
    if moved:
        names = _some_names(records.images, data.digests, moved)
        return f"another split for {len(moved):,} of the run's photos ({names})"
    if records.listed_pairs and not ignored and _lists_other_pairs(own, data):
        return "other lists of pairs"
    return None


def was_drawn(own: Dataset, data: CheckedRecords) -> bool:
    """Work out `Dataset.is_drawn` from its data, for a run that did not store it."""
    if set(data.records.splits or ()) != split_names(own.splits):
        return True
    if not set(own.digests) <= set(data.digests):
        return True
    return data.records.implied_split and bool(_moved_photos(own, data))


def _moved_photos(own: Dataset, data: CheckedRecords) -> set[str]:
    """Return the run's photos whose split does not follow from the one that the data gives."""
    given = data.records.splits or ()
    with_groups = splits_with_whole_groups(given, data.digests, find_groups(own.group_names))
    drawn_from_training = set(SPLITS) - set(given) if own.is_drawn else set()
    stored: dict[str, set[str]] = {}
    for digest, split in zip(own.digests, own.splits.tolist(), strict=True):
        stored.setdefault(digest, set()).add(SPLITS[split])
    moved = set()
    for digest, split, group_split in zip(data.digests, given, with_groups, strict=True):
        expected = {split, group_split}
        if "train" in expected:
            expected |= drawn_from_training
        if digest in stored and stored[digest].isdisjoint(expected):
            moved.add(digest)
    return moved


def _lists_other_pairs(own: Dataset, data: CheckedRecords) -> bool:
    labels = encode_labels(data.records)
    label_map = labels.vocabulary.map_to(own.vocabulary)
    for split, listed_pairs in labels.listed_pairs.items():
        shown = labels.ids[np.array(data.records.splits) == split]
        pairs = label_map.pairs(np.concatenate([listed_pairs, shown]))
        if not np.array_equal(np.unique(pairs, axis=0), own.pairs[split]):
            return True
    return False


def _some_names(images: Sequence[str], digests: Sequence[str], chosen: Collection[str]) -> str:
    names = {image for image, digest in zip(images, digests, strict=True) if digest in chosen}
    return listed(sorted(names), 3)
