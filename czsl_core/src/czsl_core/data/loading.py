"""Loading of the data that the settings name, in any format."""

import hashlib
import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from czsl_core.data.building import build_dataset, keep
from czsl_core.data.bundles import bundles
from czsl_core.data.checking import PhotoChecks, check_photos
from czsl_core.data.copies import originals
from czsl_core.data.dataset import SPLITS, Dataset
from czsl_core.data.earlier import earlier_dataset, with_earlier_photos
from czsl_core.data.health import divided, obstacles
from czsl_core.data.photos import MISSING
from czsl_core.data.reading import describe_left_out, read_records
from czsl_core.data.splitting import CannotSplit
from czsl_core.errors import UserError, listed
from czsl_core.parts.data_format import DataSettings, Records

logger = logging.getLogger(__name__)


def load_dataset(settings: DataSettings) -> Dataset:
    """Read the data that `settings` names, check its photos, and draw a split if it has none.

    Returns:
        A dataset that can be trained and evaluated on. Otherwise `UserError` is raised.
    """
    records, checked = checked_records(settings)
    earlier, advice = None, "Mend the split, or use --resplit to draw one."
    if settings.split_of:
        before = earlier_dataset(settings.split_of)
        records, checked = with_earlier_photos(records, checked, before, settings)
        earlier = before.splits_by_digest()
        advice = (
            f"The photos of {settings.split_of} keep their split, so add photos of new pairs. If "
            "that run is a refit, start from the one that it was made of."
        )
    records, dataset = _split(records, checked, settings, earlier)
    if found := obstacles(dataset):
        raise UserError(
            f"{' '.join(found)} Val and test each need photos of training pairs and of pairs "
            f"that training lacks. {advice}"
        )
    if dataset.left_out:
        logger.info(describe_left_out(dataset.left_out))
    if earlier:
        new = [sum(dataset.digests[i] not in earlier for i in dataset.ids(s)) for s in SPLITS]
        sizes = ", ".join(f"{count:,} {split}" for count, split in zip(new, SPLITS, strict=True))
        logger.info(f"{len(dataset.images) - sum(new):,} photos keep their split. New: {sizes}.")
    elif records.splits is None:
        sizes = ", ".join(f"{len(dataset.ids(split)):,} {split}" for split in SPLITS)
        logger.info(f"Drew a split with seed {settings.split_seed}: {sizes} photos.")
    else:
        for split in _drawn_splits(records, dataset):
            logger.info(f"Drew {len(dataset.ids(split)):,} {split} photos from the training ones.")
        for warning in _split_warnings(records, dataset, checked, settings):
            logger.warning(warning)
    if count := len({dataset.images[row] for row in dataset.other_attributes}):
        logger.info(f"Photos with several true attributes in one column: {count:,}.")
    for kind, names in (("attributes", dataset.attributes), ("objects", dataset.objects)):
        if all(name.isdigit() for name in names):
            logger.warning(
                f"The {kind} are numbers, which carry no meaning for word vectors or prompts. "
                "Give their names if you have them."
            )
    return dataset


@dataclass(frozen=True, kw_only=True)
class DataScan:
    """A dataset with its faults. Bad photos are in it, unless the settings skip them."""

    dataset: Dataset
    split: Literal["given", "drawn", "none"]
    """The origin of the split. With "none", none can be drawn and every photo is in training."""
    obstacles: list[str]
    """The reasons why the split cannot be trained and evaluated on."""
    missing_photos: list[str]
    unreadable_photos: dict[str, str]
    """The reason why each unreadable photo cannot be read, by path."""
    shared_photos: list[list[int]]
    """The indices of each set of identical photos that is in more than one split."""
    conflicting_photos: list[list[int]]
    """The indices of each set of identical photos that has more than one label."""
    shared_groups: list[str]
    """The groups that are in more than one split."""
    near_copies: list[list[int]] = field(default_factory=list)
    """The indices of each set of near copies that is in more than one split."""
    reading: Mapping[str, str] = field(default_factory=dict)
    """How the data was read."""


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
        missing_photos=[image for image, reason in faults if reason == MISSING],
        unreadable_photos={image: reason for image, reason in faults if reason != MISSING},
        shared_photos=divided(dataset.digests, dataset.splits.tolist()),
        conflicting_photos=_conflicts(dataset),
        shared_groups=_shared_groups(records),
        near_copies=_shared_copies(dataset, checked),
        reading={**records.reading}
        | {f"{split} split": "drawn from train" for split in _drawn_splits(records, dataset)},
    )


def _split(
    records: Records,
    checked: PhotoChecks,
    settings: DataSettings,
    earlier: Mapping[str, str] | None = None,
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


def _shared_copies(dataset: Dataset, checked: PhotoChecks) -> list[list[int]]:
    """Return the sets of near copies in several splits, but for those of identical files only."""
    copies = {checked.respelt.get(image, image): name for image, name in checked.copies.items()}
    found = divided((copies.get(image, "") for image in dataset.images), dataset.splits.tolist())
    return [rows for rows in found if len({dataset.digests[row] for row in rows}) > 1]


def _shared_groups(records: Records) -> list[str]:
    if not (records.groups and records.splits):
        return []
    found = divided(map(str.casefold, records.groups), records.splits)
    return sorted(records.groups[places[0]] for places in found)


def checked_records(settings: DataSettings) -> tuple[Records, PhotoChecks]:
    """Read the records and check their photos. Bad photos raise, unless they may be skipped."""
    records = read_records(settings)
    checked = check_photos(records.root, records.images)
    if checked.faults and not (settings.skip_bad_photos and checked.digests):
        raise UserError(_list_faults(records.root, checked))
    return records, checked


def dataset_of(
    records: Records,
    checked: PhotoChecks,
    settings: DataSettings,
    earlier: Mapping[str, str] | None = None,
) -> Dataset:
    """Build the dataset from the records whose photos have a digest."""
    records = keep(records, [i in checked.digests for i in records.images], "with a bad photo")
    digests = [checked.digests[image] for image in records.images]
    images = [checked.respelt.get(image, image) for image in records.images]

    def tied(copies: list[str]) -> Dataset:
        ties = [copies, [group.casefold() for group in records.groups or ()]]
        groups = [*map(str, bundles(len(images), ties).tolist())] if any(copies) else records.groups
        tied_records = replace(records, images=images, groups=groups)
        return build_dataset(tied_records, digests, settings, earlier)

    if settings.version == 1 or not checked.copies:
        return tied([])
    sides = 0
    with suppress(CannotSplit):
        dataset = tied([checked.copies.get(image, "") for image in records.images])
        if (sides := len(set(dataset.splits.tolist()))) == len(SPLITS):
            return dataset
    dataset = tied(originals(images))
    if len(set(dataset.splits.tolist())) > sides:
        logger.warning("So many photos look like copies of each other that the split divides some.")
    return dataset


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


def _split_warnings(
    records: Records, dataset: Dataset, checked: PhotoChecks, settings: DataSettings
) -> Iterator[str]:
    if settings.split_seed and not _drawn_splits(records, dataset):
        yield "The data has its own split, so the split seed has no effect without --resplit."
    if shared := divided(dataset.digests, dataset.splits.tolist()):
        yield f"Photos in more than one split: {len(shared):,}. `czsl data inspect` lists them."
    if copies := _shared_copies(dataset, checked):
        yield (
            f"Photos with near copies in another split: {len(copies):,}. `czsl data inspect` lists "
            "them, and --resplit keeps each with its copies."
        )
    if groups := _shared_groups(records):
        yield f"Groups in more than one split: {len(groups):,}. --resplit keeps each together."
    if absent := [name for names in dataset.absent_from_training() for name in names]:
        yield f"No training photo shows: {listed(absent)}."
