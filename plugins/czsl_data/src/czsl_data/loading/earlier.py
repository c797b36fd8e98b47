"""Data that follows an earlier run's: photos keep their split, and those of that run may join."""

import logging
from dataclasses import replace

from czsl_core import Dataset, DataSettings, PairKey, Records, UserError
from czsl_core.utils import label_key, listed
from czsl_data.loading.checking import PhotoChecks, check_photos
from czsl_data.matching import labels_by_column, matching_columns
from czsl_data.splits.copies import near_copies

logger = logging.getLogger(__name__)


def columns_now(earlier: Dataset, records: Records) -> dict[str, str]:
    """Map the titles of the earlier attribute columns to those of `records` that continue them."""
    labels: dict[str, set[str]] = {}
    titles = records.columns or [records.titles.get("attribute", "")] * len(records.images)
    for title, attribute in dict.fromkeys(zip(titles, records.attributes, strict=True)):
        labels.setdefault(title, set()).add(label_key(attribute))
    for role in records.titles:  # A column may have no label this month.
        if role.startswith("attribute:"):
            labels.setdefault(role.partition(":")[2], set())
    return matching_columns(labels_by_column(earlier), labels)


def trained_pairs(earlier: Dataset, records: Records) -> set[PairKey]:
    """Return the pairs that `earlier` and the runs before it trained on, in `records`' columns."""
    own = (
        (earlier.attribute_cells[a][0], label_key(earlier.attribute_cells[a][1]), label_key(name))
        for a, o in earlier.pairs["train"].tolist()
        for name in [earlier.objects[o]]
    )
    columns = columns_now(earlier, records)
    return {(columns[c], a, o) for c, a, o in (*own, *earlier.former_pairs) if c in columns}


def with_earlier_photos(
    records: Records, checked: PhotoChecks, earlier: Dataset, settings: DataSettings
) -> tuple[Records, PhotoChecks]:
    """Add the earlier photos that `records` lack, if the records are only an addition to them."""
    old, rule = set(earlier.digests), settings.earlier_photos
    lacking = old - set(checked.digests.values())
    paths = {
        row: earlier.path(row).as_posix() for row, d in enumerate(earlier.digests) if d in lacking
    }
    found = check_photos(earlier.root, paths.values())
    rows = [row for row, path in paths.items() if found.digests.get(path) == earlier.digests[row]]
    added = {earlier.digests[row] for row in rows}
    lacking -= _saved_again(lacking - added, earlier, checked)
    if not lacking:
        return records, checked
    if rule == "leave" or (rule == "auto" and (records.whole or 2 * len(lacking) <= len(old))):
        logger.info(
            f"{len(lacking):,} of the earlier run's {len(old):,} photos are not in the data, and "
            "are left out. --set data.earlier_photos=add keeps them."
        )
        return records, checked
    if gone := len(lacking - added):
        logger.warning(
            f"{gone:,} of the earlier run's {len(old):,} photos are neither in the data nor where "
            f"they were, under {earlier.root}. The model may forget what they showed."
        )
    if not rows:
        return records, checked
    logger.info(
        f"Adding {len(added):,} photos of the earlier run, which the data lacks. --set "
        "data.earlier_photos=leave trains without them."
    )
    for path in {paths[row] for row in rows}:
        checked.digests[path] = found.digests[path]
        checked.thumbnails[path] = found.thumbnails[path]
    return _with_rows(records, earlier, {row: paths[row] for row in rows}), checked


def _saved_again(gone: set[str], earlier: Dataset, checked: PhotoChecks) -> set[str]:
    """Return those of the photos `gone` of which the data has a near copy."""
    if not (known := {d: earlier.thumbnails[d] for d in gone if d in earlier.thumbnails}):
        return set()
    now = {digest: checked.thumbnails[image] for image, digest in checked.digests.items()}
    copies = near_copies(known | now)
    present = {copies[digest] for digest in now}
    return {digest for digest in known if copies[digest] in present}


def _with_rows(records: Records, earlier: Dataset, paths: dict[int, str]) -> Records:
    """Return `records` with the earlier rows that `paths` has, in the columns that go on."""
    columns, before = columns_now(earlier, records), list(labels_by_column(earlier))
    if not columns:
        raise UserError(
            f"The earlier run's attributes are of the column {listed(before) or 'attribute'}, and "
            "this data's have neither that title nor any of those labels. Give its column the "
            "same title, or train without the earlier photos: --set data.earlier_photos=leave."
        )
    if ended := [title for title in before if title not in columns]:
        logger.warning(f"The data lacks the column {listed(ended)}, so the new run will too.")
    added = [
        (path, name, earlier.objects[earlier.labels[row, 1]], columns[column])
        for row, path in paths.items()
        for attribute in (earlier.labels[row, 0], *earlier.other_attributes.get(row, ()))
        for column, name in [earlier.attribute_cells[attribute]]
        if column in columns
    ]
    images, attributes, objects, titles = zip(*added, strict=True) if added else [()] * 4
    blank = [""] * len(added)  # Each keeps the split and the groups that the earlier run stored.
    return replace(
        records,
        images=[*records.images, *images],
        attributes=[*records.attributes, *attributes],
        objects=[*records.objects, *objects],
        splits=records.splits and [*records.splits, *blank],
        groups=records.groups and [*records.groups, *blank],
        group_columns={kind: [*names, *blank] for kind, names in records.group_columns.items()},
        columns=records.columns and [*records.columns, *titles],
    )
