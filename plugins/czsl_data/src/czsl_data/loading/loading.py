"""Loading of the data that the settings name, in any format."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from czsl_core import SPLITS, BadPhoto, DataScan, Dataset, DataSettings, Records, UserError
from czsl_core.utils import listed
from czsl_data.loading.checking import PhotoChecks, check_photos
from czsl_data.loading.earlier import with_earlier_photos
from czsl_data.loading.grouping import dataset_of
from czsl_data.loading.health import divided, obstacles
from czsl_data.loading.reading import describe_left_out, read_records
from czsl_data.runs.identity import earlier_dataset
from czsl_data.splits.draft import CannotSplit

logger = logging.getLogger(__name__)


def load_dataset(settings: DataSettings) -> Dataset:
    """Read the data that `settings` names, check its photos, and draw a split if it has none.

    Returns:
        A dataset that can be trained and evaluated on. Otherwise `UserError` is raised.
    """
    records, checked, earlier = _with_earlier_run(settings)
    records, dataset = _split(records, checked, settings, earlier)
    if found := obstacles(dataset):
        advice = "Mend the split, or use --resplit to draw one."
        if earlier:
            advice = (
                f"The photos of {settings.split_of} keep their split, so add photos of new pairs. "
                "If that run is a refit, start from the one that it was made of."
            )
        raise UserError(
            f"{' '.join(found)} Val and test each need photos of training pairs and of pairs "
            f"that training lacks. {advice}"
        )
    if dataset.left_out:
        logger.info(describe_left_out(dataset.left_out))
    _report_split(records, dataset, earlier, settings)
    if count := len({dataset.images[row] for row in dataset.other_attributes}):
        logger.info(f"Photos with several true attributes in one column: {count:,}.")
    for kind, names in (("attributes", dataset.attributes), ("objects", dataset.objects)):
        if all(name.isdigit() for name in names):
            logger.warning(
                f"The {kind} are numbers, which carry no meaning for word vectors or prompts. "
                "Give their names if you have them."
            )
    return dataset


def load_unsplit(settings: DataSettings) -> Dataset:
    """Read data as `load_dataset` does, for a use that needs no split. Ignore the one it has."""
    records, checked, earlier = _with_earlier_run(settings.model_copy(update={"resplit": True}))
    everything = replace(records, splits=["train"] * len(records.images))
    dataset = dataset_of(everything, checked, settings, earlier)
    if dataset.left_out:
        logger.info(describe_left_out(dataset.left_out))
    return dataset


def _with_earlier_run(settings: DataSettings) -> tuple[Records, PhotoChecks, Dataset | None]:
    if not settings.split_of:
        return *checked_records(settings), None
    earlier = earlier_dataset(settings.split_of)
    records, checked = checked_records(settings, earlier)
    return *with_earlier_photos(records, checked, earlier, settings), earlier


def _report_split(
    records: Records, dataset: Dataset, earlier: Dataset | None, settings: DataSettings
) -> None:
    def sizes(rows: NDArray[np.bool_]) -> str:
        counts = (dataset.count_photos(ids[rows[ids]]) for ids in map(dataset.ids, SPLITS))
        return ", ".join(f"{count:,} {split}" for count, split in zip(counts, SPLITS, strict=True))

    if shared := records.reading.get("groups"):
        logger.info(
            f"Photos stay in one split if they share {shared}. --group-column none stops it."
        )
    if earlier:
        before = earlier.splits_by_digest()
        is_new = np.array([digest not in before for digest in dataset.digests])
        now = dataset.splits_by_digest()
        kept = sum(before.get(digest) == now[digest] for digest in set(dataset.digests))
        logger.info(f"{kept:,} photos keep their split. New: {sizes(is_new)}.")
        if moved := len(before.keys() & dataset.digests) - kept:
            logger.info(f"{moved:,} photos join their copies, or their group, in another split.")
    elif records.splits is None:
        everything = np.ones(len(dataset.images), bool)
        logger.info(f"Drew a split with seed {settings.split_seed}: {sizes(everything)} photos.")
    else:
        for split in _drawn_splits(records, dataset):
            count = dataset.count_photos(dataset.ids(split))
            logger.info(f"Drew {count:,} {split} photos from the training ones.")
        for warning in _split_warnings(records, dataset, settings):
            logger.warning(warning)


def scan_data(settings: DataSettings) -> DataScan:
    """Read `settings`' data as `load_dataset` does, but return its faults instead of raising."""
    records = read_records(settings)
    checked = check_photos(records.root, records.images)
    if not (settings.skip_bad_photos and checked.digests):
        for image in checked.faults:
            checked.digests[image] = hashlib.sha256(ascii(image).encode()).hexdigest()[:32]
    no_split = None
    try:
        records, dataset = _split(records, checked, settings)
    except CannotSplit as error:
        no_split, everything = str(error), replace(records, splits=["train"] * len(records.images))
        dataset = dataset_of(everything, checked, settings)
    faults = sorted(checked.faults.items())
    return DataScan(
        dataset=dataset,
        split="none" if no_split else "given" if records.splits else "drawn",
        obstacles=[no_split] if no_split else obstacles(dataset),
        missing_photos=[image for image, reason in faults if reason == BadPhoto.MISSING],
        unreadable_photos={image: reason for image, reason in faults if reason != BadPhoto.MISSING},
        shared_photos=divided(dataset.digests, dataset.splits.tolist()),
        conflicting_photos=_conflicts(dataset),
        shared_groups=_shared_groups(records),
        near_copies=_shared_copies(dataset),
        reading={**records.reading}
        | {f"{split} split": "drawn from train" for split in _drawn_splits(records, dataset)},
    )


def _split(
    records: Records,
    checked: PhotoChecks,
    settings: DataSettings,
    earlier: Dataset | None = None,
) -> tuple[Records, Dataset]:
    """Build the dataset. A split that was only inferred gives way if it cannot be used."""
    dataset = dataset_of(records, checked, settings, earlier)
    if records.splits and records.implied_split and (found := obstacles(dataset)):
        logger.warning(
            f"The split that the paths imply cannot be used, so one is drawn. {found[0]}"
        )
        reading = {key: each for key, each in records.reading.items() if key != "split"}
        records = replace(records, splits=None, reading=reading)
        dataset = dataset_of(records, checked, settings, earlier)
    return records, dataset


def _drawn_splits(records: Records, dataset: Dataset) -> list[str]:
    given = set(records.splits or SPLITS)
    return [split for split in SPLITS[1:] if split not in given and len(dataset.ids(split))]


def _conflicts(dataset: Dataset) -> list[list[int]]:
    columns = dataset.attribute_columns or (0,) * len(dataset.attributes)
    labels = list(map(tuple, dataset.labels.tolist()))
    photos = (
        f"{digest} {columns[a]}" for digest, (a, _) in zip(dataset.digests, labels, strict=True)
    )
    found = divided(photos, labels)
    listed_rows = {row for rows in found for row in rows}
    return found + [[row] for row in dataset.other_attributes if row not in listed_rows]


def _shared_copies(dataset: Dataset) -> list[list[int]]:
    """Return the sets of near copies in several splits, but for those of identical files only."""
    found = divided(dataset.groups, dataset.splits.tolist())
    return [rows for rows in found if len({dataset.digests[row] for row in rows}) > 1]


def _shared_groups(records: Records) -> list[str]:
    """Return the groups that the records' own split divides."""
    if not records.splits:
        return []
    columns = records.groups or (), *records.group_columns.values()
    found = ((names, divided(map(str.casefold, names), records.splits)) for names in columns)
    return sorted({names[places[0]] for names, sets in found for places in sets})


def checked_records(
    settings: DataSettings, earlier: Dataset | None = None
) -> tuple[Records, PhotoChecks]:
    """Read the records and check their photos. Bad photos raise, unless they may be skipped."""
    records = read_records(settings, earlier)
    checked = check_photos(records.root, records.images)
    if checked.faults and not (settings.skip_bad_photos and checked.digests):
        raise UserError(_list_faults(records.root, checked))
    return records, checked


def _list_faults(root: Path, checked: PhotoChecks, limit: int = 20) -> str:
    faults = sorted(checked.faults.items())
    lines = [f"{len(faults):,} of {len(faults) + len(checked.digests):,} photos cannot be read:"]
    lines += [f"  {root / image}: {reason}" for image, reason in faults[:limit]]
    if len(faults) > limit:
        lines.append(f"  and {len(faults) - limit:,} more; `czsl data inspect --json` lists all.")
    if checked.digests:
        return "\n".join([*lines, "Mend them, or go on without them: --skip-bad-photos."])
    advice = "If a table's photos are elsewhere, or it has their ids, give --image-folder."
    return "\n".join([*lines, f"Paths are taken as relative to {root}. {advice}"])


def _split_warnings(records: Records, dataset: Dataset, settings: DataSettings) -> Iterator[str]:
    if settings.split_seed and not _drawn_splits(records, dataset):
        yield "The data has its own split, which the split seed does not change without --resplit."
    if shared := divided(dataset.digests, dataset.splits.tolist()):
        yield f"Photos in more than one split: {len(shared):,}. `czsl data inspect` lists them."
    if copies := _shared_copies(dataset):
        yield (
            f"Photos with near copies in another split: {len(copies):,}. `czsl data inspect` lists "
            "them, and --resplit keeps each with its copies."
        )
    if groups := _shared_groups(records):
        yield (
            f"Groups that the data's own split divides: {len(groups):,}. Each is now whole, in the "
            "first of its splits. --group-column none leaves them."
        )
    if absent := [name for names in dataset.absent_from_training() for name in names]:
        yield f"No training photo shows: {listed(absent)}."
