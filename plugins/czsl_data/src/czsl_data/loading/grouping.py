"""From checked records to a dataset in which copies and groups share a split."""

import logging
from contextlib import suppress
from dataclasses import replace

from czsl_core import SPLITS, Dataset, DataSettings
from czsl_data.loading.building import EarlierSplit, build_dataset
from czsl_data.loading.checked_records import CheckedRecords
from czsl_data.loading.earlier import trained_pairs
from czsl_data.loading.health import obstacles
from czsl_data.splits.draft import CannotSplit
from czsl_data.splits.groups import (
    Groups,
    find_groups,
    first_splits,
    group_names,
    merge_names,
    replaced_files,
    splits_with_whole_groups,
)

logger = logging.getLogger(__name__)


def dataset_of(
    data: CheckedRecords, settings: DataSettings, earlier: Dataset | None = None
) -> Dataset:
    """Build the dataset. If it follows the data `earlier`, those photos keep their split."""
    grouped = _GroupedRecords(data, settings, earlier)
    if not grouped.by_name or data.records.splits or settings.splitter:
        return grouped.split_whole()
    # If every product comes in every colour, a split of whole products has no unseen pair.
    try:
        dataset = grouped.split_whole()
    except CannotSplit:
        with_aside = grouped.split_with_aside()
        if with_aside is None:
            raise
        return with_aside
    if obstacles(dataset):
        return grouped.split_with_aside() or dataset
    return dataset


class _GroupedRecords:
    """Records with their two groupings: by name alone, and with near copies too."""

    def __init__(
        self, data: CheckedRecords, settings: DataSettings, earlier: Dataset | None
    ) -> None:
        self.records = data.records
        self.digests = data.digests
        self.settings = settings
        self.names = group_names(data.records, data.digests)
        self.thumbnails = data.thumbnails
        self.earlier = None
        if earlier:
            paths = map(data.records.root.joinpath, data.records.images)
            files = zip(paths, data.digests, strict=True)
            replaced = replaced_files(earlier, files, data.thumbnails)
            self.names = merge_names(earlier.group_names, self.names, replaced)
            self.thumbnails = {**earlier.thumbnails, **data.thumbnails}
            splits = earlier.splits_by_digest()
            self.earlier = EarlierSplit(splits, splits.keys(), trained_pairs(earlier, data.records))
        self.by_name = find_groups(self.names)
        self.with_copies = find_groups(self.names, self.thumbnails)
        if data.records.splits and not data.records.listed_pairs:
            whole = splits_with_whole_groups(data.records.splits, data.digests, self.by_name)
            self.records = replace(data.records, splits=whole)

    def split_whole(self) -> Dataset:
        """Keep every photo, with its near copies unless that leaves no split."""
        if self.with_copies == self.by_name:
            return self._build(self.by_name)
        split_count = 0
        with suppress(CannotSplit):
            dataset = self._build(self.with_copies)
            split_count = len(set(dataset.splits.tolist()))
            if split_count == len(SPLITS) or (split_count == 1 and self.records.splits):
                return dataset
        dataset = self._build(self.by_name)
        if len(set(dataset.splits.tolist())) > split_count:
            logger.warning(
                "So many photos look like copies of each other that the split divides some."
            )
        return dataset

    def split_with_aside(self) -> Dataset | None:
        """Return a usable split that leaves some photos out, if there is one."""
        for groups in (self.with_copies, self.by_name):
            with suppress(CannotSplit):
                dataset = self._build(groups, may_set_aside=True)
                if not obstacles(dataset):
                    return dataset
        return None

    def _build(self, groups: Groups, *, may_set_aside: bool = False) -> Dataset:
        group_of = [groups.get(digest, "") for digest in self.digests]
        dataset = build_dataset(
            replace(self.records, groups=group_of if groups else None),
            self.digests,
            self.settings,
            self._earlier_split(groups),
            may_set_aside=may_set_aside,
        )
        # A run knows a photo that it set aside by its entry here, so one in no group gets one too.
        aside = set(self.digests) - set(dataset.digests)
        names = self.names | dict.fromkeys(sorted(aside - self.names.keys()), ())
        return replace(dataset, group_names=names, thumbnails=self.thumbnails)

    def _earlier_split(self, groups: Groups) -> EarlierSplit | None:
        """Return the earlier run's split, extended to the other photos of its photos' groups."""
        if self.earlier is None:
            return None
        before = self.earlier.splits
        splits = {**before, **first_splits(before.items(), groups, self.digests)}
        if self.records.splits:  # Near copies do not undo a given split.
            splits |= first_splits(before.items(), self.by_name, before.keys() & self.digests)
        return replace(self.earlier, splits=splits)
