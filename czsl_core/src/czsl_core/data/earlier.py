"""Data that follows an earlier run's: photos keep their split, and those of that run may join."""

import json
import logging
from dataclasses import replace
from pathlib import Path

from czsl_core.data.checking import PhotoChecks, check_photos
from czsl_core.data.dataset import Dataset
from czsl_core.data.stored_split import from_json
from czsl_core.data.vocabulary import in_column
from czsl_core.errors import UserError, first_line
from czsl_core.parts.data_format import DataSettings, Records

logger = logging.getLogger(__name__)


def earlier_dataset(run: Path) -> Dataset:
    try:
        return from_json(json.loads((run / "split.json").read_bytes()))
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(
            f"Cannot read the split of the earlier run {run}: {first_line(error)}. If it has "
            "moved, add --from with its place."
        ) from error


def with_earlier_photos(
    records: Records, checked: PhotoChecks, earlier: Dataset, settings: DataSettings
) -> tuple[Records, PhotoChecks]:
    """Add the earlier photos that `records` lack, if the records are only an addition to them."""
    old, given = set(earlier.digests), set(checked.digests.values())
    lacking, rule = old - given, settings.earlier_photos
    if not lacking:
        return records, checked
    if rule == "leave" or (rule == "auto" and 2 * len(lacking) <= len(old)):
        logger.info(
            f"{len(lacking):,} of the earlier run's {len(old):,} photos are not in the data, and "
            "are left out. --set data.earlier_photos=add keeps them."
        )
        return records, checked
    paths = {
        row: earlier.path(row).as_posix() for row, d in enumerate(earlier.digests) if d in lacking
    }
    found = check_photos(earlier.root, paths.values())
    rows = [row for row, path in paths.items() if found.digests.get(path) == earlier.digests[row]]
    added = {earlier.digests[row] for row in rows}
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
        checked.digests[path], checked.thumbnails[path] = (
            found.digests[path],
            found.thumbnails[path],
        )
    truths = [
        (
            row,
            attribute,
            earlier.columns[earlier.attribute_columns[attribute]] if earlier.columns else "",
        )
        for row in rows
        for attribute in (earlier.labels[row, 0], *earlier.other_attributes.get(row, ()))
    ]
    names = [earlier.attributes[a].removesuffix(in_column("", column)) for _, a, column in truths]
    return replace(
        records,
        images=[*records.images, *(paths[row] for row, _, _ in truths)],
        attributes=[*records.attributes, *names],
        objects=[*records.objects, *(earlier.objects[earlier.labels[r, 1]] for r, _, _ in truths)],
        splits=records.splits and [*records.splits, *["train"] * len(truths)],  # Each gets its own.
        groups=records.groups and [*records.groups, *[""] * len(truths)],
        columns=records.columns and [*records.columns, *(column for _, _, column in truths)],
    ), checked
