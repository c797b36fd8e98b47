"""Loading of the data that the settings name, in any format."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from czsl_core import SPLITS, BadPhoto, DataScan, Dataset, DataSettings, Records, UserError
from czsl_core.utils import listed
from czsl_data.loading import health
from czsl_data.loading.checked_records import CheckedRecords, read_checked
from czsl_data.loading.checking import check_photos
from czsl_data.loading.earlier import inherits_partial_rows, with_earlier_photos
from czsl_data.loading.grouping import dataset_of
from czsl_data.loading.left_out import describe_left_out
from czsl_data.loading.partial import with_partial_records
from czsl_data.loading.reading import read_whole_and_partial
from czsl_data.runs.fingerprints import earlier_dataset
from czsl_data.splits.draft import CannotSplit

logger = logging.getLogger(__name__)


def load_dataset(settings: DataSettings) -> Dataset:
    """Read the data that `settings` names, check its photos, and draw a split if it has none.

    Returns:
        A dataset that can be trained and evaluated on. Otherwise `UserError` is raised.
    """
    data, earlier, inherits = _read_with_earlier_run(settings)
    records, dataset = _split(data, settings, earlier)
    obstacles = health.obstacles(dataset)
    if obstacles:
        advice = "Fix the split, or use --resplit to draw one."
        if earlier:
            advice = (
                f"The photos of {settings.split_of} keep their split, so add photos of new pairs. "
                "If that run is a refit, start from the one that it was made of."
            )
        raise UserError(
            f"{' '.join(obstacles)} Val and test each need photos of training pairs and of pairs "
            f"that training lacks. {advice}"
        )
    with_partial = with_partial_records(dataset, data, earlier, inherits)
    if with_partial.left_out:
        logger.info(describe_left_out(with_partial.left_out))
    _report_split(records, dataset, earlier, settings)
    _report_labels(dataset)
    return with_partial


def load_unsplit(settings: DataSettings) -> Dataset:
    """Read data as `load_dataset` does, for a use that needs no split. Ignore the one it has."""
    unsplit = settings.model_copy(update={"resplit": True})
    data, earlier, inherits = _read_with_earlier_run(unsplit)
    dataset = dataset_of(data.all_in("train"), settings, earlier)
    dataset = with_partial_records(dataset, data, earlier, inherits)
    if dataset.left_out:
        logger.info(describe_left_out(dataset.left_out))
    return dataset


def scan_data(settings: DataSettings) -> DataScan:
    """Read `settings`' data as `load_dataset` does, but return its faults instead of raising."""
    records, partial = read_whole_and_partial(settings)
    checks = check_photos(records.root, records.images)
    if not (settings.skip_bad_photos and checks.digests):
        for image in checks.faults:  # A bad photo stays in the data, under a digest of its path.
            checks.digests[image] = hashlib.sha256(ascii(image).encode()).hexdigest()[:32]
    data = CheckedRecords.of(records, checks, partial)
    origin: Literal["given", "drawn", "none"]
    try:
        records, dataset = _split(data, settings)
        origin = "given" if records.splits else "drawn"
        obstacles = health.obstacles(dataset)
    except CannotSplit as error:
        dataset = dataset_of(data.all_in("train"), settings)
        origin = "none"
        obstacles = [str(error)]
    faults = sorted(checks.faults.items())
    drawn = {f"{split} split": "drawn from train" for split in _drawn_splits(records, dataset)}
    return DataScan(
        dataset=with_partial_records(dataset, data),
        split=origin,
        obstacles=obstacles,
        missing_photos=[image for image, reason in faults if reason == BadPhoto.MISSING],
        unreadable_photos={image: reason for image, reason in faults if reason != BadPhoto.MISSING},
        shared_photos=health.divided_photos(dataset),
        conflicting_photos=health.conflicting_photos(dataset),
        shared_groups=health.divided_groups(records),
        near_copies=health.divided_copies(dataset),
        reading={**records.reading, **drawn},
    )


def _read_with_earlier_run(settings: DataSettings) -> tuple[CheckedRecords, Dataset | None, bool]:
    """Return the data, the dataset of the run `split_of`, and whether its partial rows join."""
    if not settings.split_of:
        return read_checked(settings), None, False
    earlier = earlier_dataset(settings.split_of)
    data = read_checked(settings, earlier)
    inherits = inherits_partial_rows(data, earlier, settings)
    return with_earlier_photos(data, earlier, settings), earlier, inherits


def _split(
    data: CheckedRecords, settings: DataSettings, earlier: Dataset | None = None
) -> tuple[Records, Dataset]:
    """Build the dataset. A split that was only inferred is dropped if it cannot be used."""
    records = data.records
    dataset = dataset_of(data, settings, earlier)
    obstacles = health.obstacles(dataset)
    if obstacles and records.splits and records.implied_split:
        logger.warning(
            f"The split that the paths imply cannot be used, so one is drawn. {obstacles[0]}"
        )
        reading = {key: text for key, text in records.reading.items() if key != "split"}
        records = replace(records, splits=None, reading=reading)
        dataset = dataset_of(replace(data, records=records), settings, earlier)
    return records, dataset


def _drawn_splits(records: Records, dataset: Dataset) -> list[str]:
    """Return the splits that were drawn from the training photos of a given split."""
    given = set(records.splits or SPLITS)
    return [split for split in ("val", "test") if split not in given and len(dataset.ids(split))]


def _report_split(
    records: Records, dataset: Dataset, earlier: Dataset | None, settings: DataSettings
) -> None:
    if records.reading.get("groups"):
        logger.info(
            f"Photos stay in one split if they share {records.reading['groups']}. "
            "--group-column none stops it."
        )
    if earlier:
        _report_kept_splits(dataset, earlier)
    elif records.splits is None:
        sizes = _split_sizes(dataset, np.ones(len(dataset.images), bool))
        logger.info(f"Drew a split with seed {settings.split_seed}: {sizes} photos.")
    else:
        for split in _drawn_splits(records, dataset):
            count = dataset.count_photos(dataset.ids(split))
            logger.info(f"Drew {count:,} {split} photos from the training ones.")
        for warning in _given_split_warnings(records, dataset, settings):
            logger.warning(warning)


def _report_kept_splits(dataset: Dataset, earlier: Dataset) -> None:
    before = earlier.splits_by_digest()
    now = dataset.splits_by_digest()
    known = before.keys() & dataset.digests
    moved = sum(before[digest] != now[digest] for digest in known)
    sizes = _split_sizes(dataset, np.array([digest not in known for digest in dataset.digests]))
    logger.info(f"{len(known) - moved:,} photos keep their split. New: {sizes}.")
    if moved:
        logger.info(f"{moved:,} photos join their copies, or their group, in another split.")


def _split_sizes(dataset: Dataset, mask: NDArray[np.bool_]) -> str:
    """Describe how many photos of the rows `mask` [N] each split has."""
    sizes = []
    for split in SPLITS:
        ids = dataset.ids(split)
        sizes.append(f"{dataset.count_photos(ids[mask[ids]]):,} {split}")
    return ", ".join(sizes)


def _given_split_warnings(
    records: Records, dataset: Dataset, settings: DataSettings
) -> Iterator[str]:
    if settings.split_seed and not _drawn_splits(records, dataset):
        yield "The data has its own split, which the split seed does not change without --resplit."
    photos = health.divided_photos(dataset)
    if photos:
        yield f"Photos in more than one split: {len(photos):,}. `czsl data inspect` lists them."
    copies = health.divided_copies(dataset)
    if copies:
        yield (
            f"Photos with near copies in another split: {len(copies):,}. `czsl data inspect` lists "
            "them, and --resplit keeps each with its copies."
        )
    groups = health.divided_groups(records)
    if groups:
        yield (
            f"Groups that the data's own split divides: {len(groups):,}. Each is now whole, in the "
            "first of its splits. --group-column none leaves them."
        )
    attributes, objects = dataset.absent_from_training()
    if attributes or objects:
        yield f"No training photo shows: {listed(attributes + objects)}."


def _report_labels(dataset: Dataset) -> None:
    count = len({dataset.images[row] for row in dataset.other_attributes})
    if count:
        logger.info(f"Photos with several true attributes in one column: {count:,}.")
    for kind, names in (("attributes", dataset.attributes), ("objects", dataset.objects)):
        if all(name.isdigit() for name in names):
            logger.warning(
                f"The {kind} are numbers, which carry no meaning for word vectors or prompts. "
                "Give their names if you have them."
            )
