"""Adding the rows with only an attribute or only an object to a dataset that has its split."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from czsl_core import Dataset, PartialRows, Records, Vocabulary
from czsl_core.utils import LabelIds
from czsl_data.loading.checked_records import CheckedRecords
from czsl_data.loading.checking import check_photos
from czsl_data.loading.labels import record_columns
from czsl_data.loading.left_out import keep_records
from czsl_data.splits.groups import find_groups, group_names, merge_names, replaced_files

_BAD_PHOTO = "with one label and a bad photo"
_UNKNOWN = "with one label, which no fully labelled photo has"
_COPY = "with one label, whose file is also fully labelled"


class _Row(NamedTuple):
    """A partial row. Rows sort by labels and content, so that file names play no part."""

    attribute: int
    object: int
    digest: str
    image: str


def with_partial_records(
    dataset: Dataset, data: CheckedRecords, earlier: Dataset | None = None, inherits: bool = False
) -> Dataset:
    """Give a dataset the partial rows of the data that it was built from. Its split stays.

    Args:
        dataset: The fully labelled photos.
        data: The data.
        earlier: The dataset of the run that the data follows, if it follows one.
        inherits: Whether to add the partial rows of `earlier` whose photos the data lacks.
    """
    if not (data.partial.images or inherits):
        return replace(dataset, partial=PartialRows())
    checked = _usable_records(dataset, data)
    records = checked.records
    labels = _label_ids(records, dataset.vocabulary)
    photos = zip(labels, checked.digests, records.images, strict=True)
    rows = [_Row(*pair, digest, image) for pair, digest, image in photos]
    names = merge_names(dataset.group_names, group_names(records, checked.digests))
    thumbnails = {**dataset.thumbnails, **checked.thumbnails}
    given = zip(checked.digests, records.splits or (), strict=False)
    withheld = {digest for digest, split in given if split != "train"}
    if earlier:
        files = zip(map(records.root.joinpath, records.images), checked.digests, strict=True)
        names = merge_names(names, replaced_files(earlier, files, thumbnails))
    if earlier and inherits:
        present = {*dataset.digests, *data.digests, *checked.digests}
        inherited = [row for row in _earlier_rows(earlier, dataset) if row.digest not in present]
        rows += inherited
        withheld |= earlier.partial.withheld & {row.digest for row in inherited}
    dataset = replace(dataset, left_out=_left_out(dataset, data, records))
    if not rows:
        return replace(dataset, partial=PartialRows())

    distinct = {(row.attribute, row.object, row.digest): row for row in sorted(rows)}
    rows = list(distinct.values())
    groups = find_groups(names, thumbnails)
    own_groups = {groups.get(row.digest) for row in rows}
    # A held-out photo of an earlier run returns to its split if it is fully labelled again.
    former = [digest for digest, split in dataset.former_photos.items() if split != "train"]
    former_groups = {groups.get(digest, digest) for digest in former}
    withheld |= {row.digest for row in rows if groups.get(row.digest, row.digest) in former_groups}
    partial = PartialRows(
        images=tuple(row.image for row in rows),
        digests=tuple(row.digest for row in rows),
        labels=np.array([(row.attribute, row.object) for row in rows], np.int64),
        withheld=frozenset(withheld),
        groups={digest: group for digest, group in groups.items() if group in own_groups},
    )
    return replace(dataset, partial=partial, group_names=names, thumbnails=thumbnails)


def _usable_records(dataset: Dataset, data: CheckedRecords) -> CheckedRecords:
    """Return the partial records that can train. A bad photo among them is never an error."""
    records = data.partial
    is_known = [max(pair) >= 0 for pair in _label_ids(records, dataset.vocabulary)]
    records = keep_records(records, is_known, _UNKNOWN)
    checks = check_photos(records.root, records.images)
    records = keep_records(records, [each in checks.digests for each in records.images], _BAD_PHOTO)
    whole = {*dataset.digests, *data.digests}
    is_new = [checks.digests[image] not in whole for image in records.images]
    return CheckedRecords.of(keep_records(records, is_new, _COPY), checks, data.partial)


def _label_ids(records: Records, vocabulary: Vocabulary) -> list[tuple[int, int]]:
    """Return each record's ids, with -1 for a label that is missing or not in the vocabulary."""
    objects = LabelIds(vocabulary.objects)
    attributes_in = {
        title: (LabelIds(vocabulary.column_cells(column)), vocabulary.attribute_ids(column))
        for column, title in enumerate(vocabulary.columns)
    }

    def ids_of(column: str, attribute: str, object_: str) -> tuple[int, int]:
        if object_:
            place = objects.find(object_)
            return -1, -1 if place is None else place
        if column not in attributes_in:
            return -1, -1
        cells, ids = attributes_in[column]
        place = cells.find(attribute)
        return -1 if place is None else int(ids[place]), -1

    return list(map(ids_of, record_columns(records), records.attributes, records.objects))


def _earlier_rows(earlier: Dataset, dataset: Dataset) -> Iterator[_Row]:
    """Yield the partial rows of `earlier` whose photo is still there and whose label is known."""
    partial = earlier.partial
    paths = [(earlier.root / image).as_posix() for image in partial.images]
    found = check_photos(earlier.root, paths).digests
    labels = earlier.vocabulary.map_to(dataset.vocabulary).pairs(partial.labels).tolist()
    for (attribute, object_), digest, path in zip(labels, partial.digests, paths, strict=True):
        if max(attribute, object_) >= 0 and found.get(path) == digest:
            yield _Row(attribute, object_, digest, path)


def _left_out(dataset: Dataset, data: CheckedRecords, usable: Records) -> dict[str, int]:
    """Return the dataset's counts, in which a partial record stays only if it cannot be used."""
    reasons = list(data.partial.gaps or ())
    if data.partial.columns:  # A photo is then counted once, and not for each record.
        reasons = list(dict(zip(data.partial.images, reasons, strict=True)).values())
    counts = {**dataset.left_out, **usable.left_out}
    for reason, count in Counter(reasons).items():
        counts[reason] = data.records.left_out.get(reason, 0) - count
    return {reason: count for reason, count in counts.items() if count > 0}
