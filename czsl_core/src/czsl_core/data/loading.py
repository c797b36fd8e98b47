"""Loading of the data that the settings name, in any format."""

import hashlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from czsl_core.data import demo
from czsl_core.data.building import build_dataset, keep, vocabularies
from czsl_core.data.checking import PhotoChecks, check_photos
from czsl_core.data.dataset import SPLITS, Dataset
from czsl_core.data.health import divided, obstacles
from czsl_core.data.photos import MISSING
from czsl_core.data.splitting import CannotSplit
from czsl_core.errors import UserError, did_you_mean, listed
from czsl_core.files import refuse_undecodable
from czsl_core.moved import install_advice
from czsl_core.parts.data_format import DataFormat, DataSettings, Records
from czsl_core.registry import registry

logger = logging.getLogger(__name__)

_TABLE_SETTINGS = ("image", "attribute", "object", "split", "group")


def load_dataset(settings: DataSettings) -> Dataset:
    """Read the data that `settings` names, check its photos, and draw a split if it has none.

    Returns:
        A dataset that can be trained and evaluated on. Otherwise `UserError` is raised.
    """
    records, checked = checked_records(settings)
    dataset = dataset_of(records, checked, settings)
    if found := obstacles(dataset):
        raise UserError(
            f"{' '.join(found)} Val and test each need photos of training pairs and of pairs "
            "that training lacks. Mend the split, or use --resplit to draw one."
        )
    if dataset.left_out:
        logger.info(_left_out(dataset.left_out))
    if records.splits is None:
        sizes = ", ".join(f"{len(dataset.ids(split)):,} {split}" for split in SPLITS)
        logger.info(f"Drew a split with seed {settings.split_seed}: {sizes} photos.")
    else:
        for warning in _split_warnings(records, dataset, settings):
            logger.warning(warning)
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


def scan_data(settings: DataSettings) -> DataScan:
    """Read `settings`' data as `load_dataset` does, but return its faults instead of raising."""
    records = read_records(settings)
    checked = check_photos(records.root, records.images)
    if not (settings.skip_bad_photos and checked.digests):
        for image in checked.faults:
            checked.digests[image] = hashlib.sha256(ascii(image).encode()).hexdigest()[:32]
    no_split = None
    try:
        dataset = dataset_of(records, checked, settings)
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
        conflicting_photos=divided(dataset.digests, map(tuple, dataset.labels.tolist())),
        shared_groups=_shared_groups(records),
    )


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


def read_records(settings: DataSettings) -> Records:
    """Read the records that have a path and both labels, without opening any photo."""
    path = settings.path
    if is_demo := path is None or (path.name == "demo" and not path.exists()):
        logger.info("Using the built-in demo set of coloured shapes. Give your own with --data.")
    path = demo.table() if is_demo or path is None else _existing(path)
    try:
        as_table = settings.format or any(v for k, v in settings if k.endswith("_column"))
        records = demo.records(path) if is_demo and not as_table else _read(path, settings)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    labelled = zip(records.attributes, records.objects, strict=True)
    has_labels = [bool(attribute.strip() and object_.strip()) for attribute, object_ in labelled]
    records = keep(records, has_labels, "without an attribute or an object")
    records = keep(records, list(map(bool, records.images)), "without a photo's path")
    if not records.images:
        raise UserError(f"{path} has no labelled photos. {_left_out(records.left_out)}".strip())
    for label in {*records.attributes, *records.objects}:
        refuse_undecodable("The folder of", label)
    if settings.resplit:
        records = replace(records, splits=None, listed_pairs={})
    defaults = DataSettings()
    shares = ("held_out_pairs", "held_out_photos")
    if records.splits and any(getattr(settings, key) != getattr(defaults, key) for key in shares):
        raise UserError(f"{path} has its own split. Add --resplit to hold out other shares.")
    vocabularies(records)  # Refuses too many labels now, not after every photo has been read.
    return records


def dataset_of(records: Records, checked: PhotoChecks, settings: DataSettings) -> Dataset:
    """Build the dataset from the records whose photos have a digest."""
    records = keep(records, [i in checked.digests for i in records.images], "with a bad photo")
    digests = [checked.digests[image] for image in records.images]
    images = [checked.respelt.get(image, image) for image in records.images]
    return build_dataset(replace(records, images=images), digests, settings)


def _existing(path: Path) -> Path:
    try:
        path.stat()
    except OSError as error:
        beside = [each.name for each in path.parent.glob("*")]
        hint = did_you_mean(path.name, beside)
        hint = hint if hint.startswith("Did") else "Give a table or a folder of photos."
        raise UserError(f"Cannot find the data {path}: {error.strerror}. {hint}") from error
    return path


def data_formats() -> dict[str, DataFormat]:
    """Return every installed data format, by name."""
    formats = {}
    for entry in registry().of_kind("data"):
        try:
            formats[entry.spec] = entry.load()()
        except UserError as error:  # A broken plugin must not stop the other formats.
            logger.warning(str(error))
    return formats


def _read(path: Path, settings: DataSettings) -> Records:
    name, data_format = _format_of(path, settings.format)
    _refuse_table_settings(name, settings)
    try:
        return data_format.read(path, settings)
    except UserError as error:
        if name == "folders" and path.is_dir():
            formats = data_formats().values()
            for file in filter(Path.is_file, sorted(path.iterdir())):
                if any(each.recognises(file) for each in formats):
                    raise UserError(f"{error} If {file} has the labels, give its path.") from error
        raise


def _format_of(path: Path, forced: str | None) -> tuple[str, DataFormat]:
    if forced:
        entry = registry().find("data", forced)
        return entry.name, entry.load()()
    matching = {name: each for name, each in data_formats().items() if each.recognises(path)}
    if matching.keys() <= {"folders"} and not registry().named("data", "table"):
        # A table beside the photos would decide their labels, so folder names must not.
        inside = path.iterdir() if path.is_dir() else []
        if not matching or any(
            e.stem.lower() in ("labels", "metadata") and e.suffix for e in inside
        ):
            raise UserError(install_advice(f"Reading a table of labels ({path})", "czsl_data"))
    if not matching:
        raise UserError(
            f"Cannot tell the format of {path}. Give a folder of photos, a benchmark's folder, or "
            "a table saved as .csv, .tsv, .xlsx, .jsonl or .parquet."
        )
    highest = max(data_format.priority for data_format in matching.values())
    best = [name for name, data_format in matching.items() if data_format.priority == highest]
    if len(best) > 1:
        raise UserError(f"Several formats can read {path}: {listed(best)}. Use --data-format.")
    return best[0], matching[best[0]]


def _refuse_table_settings(name: str, settings: DataSettings) -> None:
    """Refuse column flags for non-tables: an ignored group column would leak between splits."""
    for role in _TABLE_SETTINGS:
        if name in ("field", "folders") and getattr(settings, f"{role}_column"):
            raise UserError(
                f"--{role}-column is for a table, and {settings.path} is read in the format "
                f"'{name}'. Give the table's own path, or leave the flag out."
            )


def _list_faults(root: Path, checked: PhotoChecks, limit: int = 20) -> str:
    faults = sorted(checked.faults.items())
    lines = [f"{len(faults):,} of {len(faults) + len(checked.digests):,} photos cannot be read:"]
    lines += [f"  {root / image}: {reason}" for image, reason in faults[:limit]]
    if len(faults) > limit:
        lines.append(f"  and {len(faults) - limit:,} more; `czsl data inspect --json` lists all.")
    if checked.digests:
        return "\n".join([*lines, "Mend them, or go on without them: --skip-bad-photos."])
    return "\n".join([*lines, f"Paths are taken as relative to {root}."])


def _left_out(counts: Mapping[str, int]) -> str:
    reasons = [f"{count:,} {reason}" for reason, count in counts.items() if count]
    return f"Left out: {'; '.join(reasons)}." if reasons else ""


def _split_warnings(records: Records, dataset: Dataset, settings: DataSettings) -> Iterator[str]:
    if settings.split_seed:
        yield "The data has its own split, so the split seed has no effect without --resplit."
    if shared := divided(dataset.digests, dataset.splits.tolist()):
        yield f"Photos in more than one split: {len(shared):,}. `czsl data inspect` lists them."
    if groups := _shared_groups(records):
        yield f"Groups in more than one split: {len(groups):,}. --resplit keeps each together."
    if absent := [name for names in dataset.absent_from_training() for name in names]:
        yield f"No training photo shows: {listed(absent)}."
