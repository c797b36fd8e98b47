"""Data that follows an earlier run's: photos keep their split, and those of that run may join."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from czsl_core import Dataset, DataSettings, PairKey, Records, UserError
from czsl_core.utils import listed
from czsl_data.loading.checked_records import CheckedRecords
from czsl_data.loading.checking import check_photos
from czsl_data.loading.labels import encode_labels, pair_key
from czsl_data.splits.copies import near_copies

logger = logging.getLogger(__name__)


def trained_pairs(earlier: Dataset, records: Records) -> set[PairKey]:
    """Return the pairs that `earlier` and the runs before it trained on, in `records`' columns."""
    own = [pair_key(earlier.vocabulary, *pair) for pair in earlier.pairs["train"].tolist()]
    titles = _new_titles(earlier, records)
    return {
        (titles[column], attribute, object_)
        for column, attribute, object_ in (*own, *earlier.former_pairs)
        if column in titles
    }


def _new_titles(earlier: Dataset, records: Records) -> dict[str, str]:
    """Map the titles of the earlier attribute columns to those of `records` that continue them."""
    now = encode_labels(records).vocabulary
    # A column that has no label in this data still continues the earlier one.
    named = [role.partition(":")[2] for role in records.titles if role.startswith("attribute:")]
    now = replace(now, columns=tuple(dict.fromkeys([*now.columns, *named])))
    columns = earlier.vocabulary.map_to(now).columns.tolist()
    return {
        title: now.columns[column]
        for title, column in zip(earlier.vocabulary.columns, columns, strict=True)
        if column >= 0
    }


def with_earlier_photos(
    data: CheckedRecords, earlier: Dataset, settings: DataSettings
) -> CheckedRecords:
    """Add the earlier photos that the data lacks, if the data is only an addition to them."""
    total = len(set(earlier.digests))
    missing = set(earlier.digests) - set(data.digests)
    paths = {
        row: earlier.path(row).as_posix()
        for row, digest in enumerate(earlier.digests)
        if digest in missing
    }
    checks = check_photos(earlier.root, paths.values())
    rows = [row for row, path in paths.items() if checks.digests.get(path) == earlier.digests[row]]
    available = {earlier.digests[row] for row in rows}
    missing -= _saved_again(missing - available, earlier, data)
    if not missing:
        return data
    if not _adds_missing(data.records, len(missing) / total, settings):
        logger.info(
            f"{len(missing):,} of the earlier run's {total:,} photos are not in the data, and "
            "are left out. --set data.earlier_photos=add keeps them."
        )
        return data
    gone = missing - available
    if gone:
        logger.warning(
            f"{len(gone):,} of the earlier run's {total:,} photos are neither in the data nor "
            f"where they were, under {earlier.root}. The model may forget what they showed."
        )
    if not rows:
        return data
    logger.info(
        f"Adding {len(available):,} photos of the earlier run, which the data lacks. --set "
        "data.earlier_photos=leave trains without them."
    )
    thumbnails = {earlier.digests[row]: checks.thumbnails[paths[row]] for row in rows}
    return replace(_with_rows(data, earlier, rows), thumbnails={**data.thumbnails, **thumbnails})


def photos_to_add(data: CheckedRecords, earlier: Dataset, settings: DataSettings) -> set[str]:
    """Return the digests of the earlier photos that `with_earlier_photos` may add."""
    digests = set(earlier.digests)
    missing = digests - set(data.digests)
    return missing if _adds_missing(data.records, len(missing) / len(digests), settings) else set()


def inherits_partial_rows(data: CheckedRecords, earlier: Dataset, settings: DataSettings) -> bool:
    """Return whether to add the earlier rows with one label. An audit's sheet never lists them."""
    if not earlier.partial or settings.earlier_photos == "leave":
        return False
    is_addition = settings.earlier_photos == "add" or bool(photos_to_add(data, earlier, settings))
    return is_addition or data.records.whole


def _adds_missing(records: Records, missing_share: float, settings: DataSettings) -> bool:
    if settings.earlier_photos == "auto":
        return missing_share > 0.5 and not records.whole
    return settings.earlier_photos == "add"


def _saved_again(gone: set[str], earlier: Dataset, data: CheckedRecords) -> set[str]:
    """Return those of the photos `gone` of which the data has a near copy."""
    known = {digest: earlier.thumbnails[digest] for digest in gone & earlier.thumbnails.keys()}
    if not known:
        return set()
    copies = near_copies({**known, **data.thumbnails})
    present = {copies[digest] for digest in data.thumbnails}
    return {digest for digest in known if copies[digest] in present}


def _with_rows(data: CheckedRecords, earlier: Dataset, rows: list[int]) -> CheckedRecords:
    """Add rows of `earlier` to the data, in the attribute columns that both have."""
    records = data.records
    vocabulary = earlier.vocabulary
    titles = _new_titles(earlier, records)
    if not titles:
        raise UserError(
            "The earlier run's attributes are of the column "
            f"{listed(vocabulary.columns) or 'attribute'}, and this data's have neither that title "
            "nor any of those labels. Give its column the same title, or train without the earlier "
            "photos: --set data.earlier_photos=leave."
        )
    ended = [title for title in vocabulary.columns if title not in titles]
    if ended:
        logger.warning(f"The data lacks the column {listed(ended)}, so the new run will too.")

    sources = []
    attributes = []
    columns = []
    for row in rows:
        for attribute in (earlier.labels[row, 0], *earlier.other_attributes.get(row, ())):
            title = vocabulary.columns[vocabulary.column_of[attribute]]
            if title in titles:
                sources.append(row)
                attributes.append(vocabulary.cells[attribute])
                columns.append(titles[title])
    blanks = [""] * len(sources)  # Each keeps the split and the groups that the earlier run stored.
    records = replace(
        records,
        images=[*records.images, *(earlier.path(row).as_posix() for row in sources)],
        attributes=[*records.attributes, *attributes],
        objects=[*records.objects, *(earlier.objects[earlier.labels[row, 1]] for row in sources)],
        splits=_extended(records.splits, blanks),
        groups=_extended(records.groups, blanks),
        group_columns={kind: [*names, *blanks] for kind, names in records.group_columns.items()},
        columns=_extended(records.columns, columns),
        gaps=_extended(records.gaps, blanks),
    )
    digests = [*data.digests, *(earlier.digests[row] for row in sources)]
    return replace(data, records=records, digests=digests)


def _extended(values: Sequence[str] | None, more: Sequence[str]) -> list[str] | None:
    return [*values, *more] if values else None
