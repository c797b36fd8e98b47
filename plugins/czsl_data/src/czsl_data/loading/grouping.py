"""From checked records to a dataset in which copies and groups share a split."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from czsl_core import SPLITS, Dataset, DataSettings, Records
from czsl_data.loading.building import build_dataset, keep
from czsl_data.loading.checking import PhotoChecks
from czsl_data.loading.earlier import trained_pairs
from czsl_data.loading.health import obstacles
from czsl_data.splits.draft import CannotSplit
from czsl_data.splits.groups import (
    find_groups,
    first_splits,
    group_names,
    merge_names,
    replaced_files,
)

logger = logging.getLogger(__name__)


def dataset_of(
    records: Records, checked: PhotoChecks, settings: DataSettings, earlier: Dataset | None = None
) -> Dataset:
    """Build the dataset from the records whose photos have a digest."""
    records = keep(records, [i in checked.digests for i in records.images], "with a bad photo")
    digests = [checked.digests[image] for image in records.images]
    thumbnails = {
        checked.digests[i]: t for i, t in checked.thumbnails.items() if i in checked.digests
    }
    names = group_names(records, digests)
    records = replace(records, images=[checked.respelt.get(i, i) for i in records.images])
    before, trained = earlier.splits_by_digest() if earlier else {}, set()
    known_names, known_thumbnails = names, thumbnails
    if earlier:
        files = zip(map(records.root.joinpath, records.images), digests, strict=True)
        known_names = merge_names(
            earlier.group_names, names, replaced_files(earlier, files, thumbnails)
        )
        known_thumbnails = {**earlier.thumbnails, **thumbnails}
        names, thumbnails = known_names, known_thumbnails
        trained = trained_pairs(earlier, records)
    named = find_groups(names)
    if records.splits and not records.listed_pairs:
        records = _with_whole_groups(records, digests, named)

    def tied(ties: Mapping[str, str], may_set_aside: bool = False) -> Dataset:
        kept = before | first_splits(before.items(), ties, digests)
        if records.splits:  # Near copies do not undo a given split.
            kept |= first_splits(before.items(), named, before.keys() & digests)
        grouped = replace(records, groups=[ties.get(d, "") for d in digests] if ties else None)
        dataset = build_dataset(grouped, digests, settings, kept, trained, may_set_aside, before)
        return replace(dataset, group_names=known_names, thumbnails=known_thumbnails)

    with_copies = find_groups(names, thumbnails)
    if not named or records.splits or settings.splitter:
        return _keeping_copies(tied, named, with_copies, records)

    def thinned() -> Dataset | None:
        """Return a split that leaves photos out, as one of whole products has no unseen pair."""
        for ties in (with_copies, named):
            with suppress(CannotSplit):
                if not obstacles(found := tied(ties, may_set_aside=True)):
                    return found
        return None

    try:
        dataset = _keeping_copies(tied, named, with_copies, records)
    except CannotSplit:
        if (other := thinned()) is None:
            raise
        return other
    return (thinned() or dataset) if obstacles(dataset) else dataset


def _keeping_copies(
    tied: Callable[[Mapping[str, str]], Dataset],
    named: Mapping[str, str],
    with_copies: Mapping[str, str],
    records: Records,
) -> Dataset:
    """Return the dataset that is `tied` with its copies or, if that has no split, only by name."""
    if with_copies == named:
        return tied(named)
    sides = 0
    with suppress(CannotSplit):
        dataset = tied(with_copies)
        sides = len(set(dataset.splits.tolist()))
        if sides == len(SPLITS) or (sides == 1 and records.splits):
            return dataset
    dataset = tied(named)
    if len(set(dataset.splits.tolist())) > sides:
        logger.warning("So many photos look like copies of each other that the split divides some.")
    return dataset


def _with_whole_groups(records: Records, digests: list[str], ties: Mapping[str, str]) -> Records:
    """Move each group that the records' own split divides into the first of its splits."""
    given = list(zip(digests, records.splits or (), strict=True))
    first = first_splits((each for each in given if each[1]), ties, ties)
    return replace(records, splits=[split and first.get(digest, split) for digest, split in given])
