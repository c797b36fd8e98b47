"""Reading the records of the data that the settings name, in any format. No photo is opened."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from czsl_core import (
    SPLITS,
    DataFormat,
    Dataset,
    DataSettings,
    Records,
    UserError,
    demo_table,
    get_part,
    list_parts,
)
from czsl_core.utils import did_you_mean, listed, refuse_undecodable
from czsl_data.loading.labels import check_label_count
from czsl_data.loading.left_out import describe_left_out, keep_records
from czsl_data.tables.table import LabelTable

logger = logging.getLogger(__name__)

TABLE_SETTINGS = (
    "image_column",
    "attribute_column",
    "object_column",
    "split_column",
    "group_column",
    "label_column",
    "attribute_columns",
    "box_column",
    "image_folder",
)
"""The settings that say what a table's columns hold."""
_NO_LABEL = "without an attribute or an object"


def read_records(settings: DataSettings, earlier: Dataset | None = None) -> Records:
    """Read the records that have a path and both labels, without opening any photo.

    If they are for a run that had the data `earlier`, a shop's options are those that it read.
    """
    whole, _ = read_whole_and_partial(settings, earlier)
    return whole


def read_whole_and_partial(
    settings: DataSettings, earlier: Dataset | None = None
) -> tuple[Records, Records]:
    """Return what `read_records` does, and the records of the other photos that have one label."""
    path = _data_path(settings.path)
    try:
        records = _read(path, settings, earlier)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    if settings.resplit:
        records = replace(records, splits=None)
    every_record = _with_gaps(records, settings)
    records = every_record
    for reason in dict.fromkeys(filter(None, every_record.gaps or ())):
        records = keep_records(records, [gap != reason for gap in records.gaps or ()], reason)
    records = keep_records(records, list(map(bool, records.images)), "without a photo's path")
    if not records.images:
        raise UserError(
            f"{path} has no labelled photos. {describe_left_out(records.left_out)}".strip()
        )
    for label in {*records.attributes, *records.objects}:
        refuse_undecodable("The folder of", label)
    if settings.resplit:
        records = replace(records, listed_pairs={})
    _refuse_split_settings(path, records, settings)
    check_label_count(records)  # Now, before any photo is read.
    return records, _partial_records(every_record, set(records.images))


def _with_gaps(records: Records, settings: DataSettings) -> Records:
    """Make each missing label "", and give a reason in `gaps` to just the records that have one."""
    if records.listed_pairs:  # A benchmark's own lists say which labels exist.
        settings = settings.model_copy(update={"missing": ()})
    missing = set(filter(settings.is_missing, {*records.attributes, *records.objects}))
    attributes = ["" if name in missing else name for name in records.attributes]
    objects = ["" if name in missing else name for name in records.objects]
    reasons = records.gaps or [""] * len(objects)
    gaps = []
    for attribute, object_, reason in zip(attributes, objects, reasons, strict=True):
        is_whole = bool(attribute) and bool(object_)
        gaps.append("" if is_whole else reason or _NO_LABEL)
    return replace(records, attributes=attributes, objects=objects, gaps=gaps)


def _partial_records(records: Records, whole_images: set[str]) -> Records:
    rows = zip(records.images, records.attributes, records.objects, strict=True)
    is_partial = [
        bool(image) and image not in whole_images and bool(attribute or object_)
        for image, attribute, object_ in rows
    ]
    return replace(keep_records(records, is_partial, ""), left_out={}, listed_pairs={})


def _refuse_split_settings(path: Path, records: Records, settings: DataSettings) -> None:
    """Refuse settings for drawing a split that the data's own split leaves without effect."""
    defaults = DataSettings()
    shares = ("held_out_pairs", "held_out_photos")
    is_complete = len(set(records.splits or ())) == len(SPLITS) and not records.implied_split
    if is_complete and any(getattr(settings, key) != getattr(defaults, key) for key in shares):
        raise UserError(f"{path} has its own split. Add --resplit to hold out other shares.")
    if settings.splitter and records.splits:
        raise UserError(f"--splitter would have no effect: {path} has a split. Add --resplit.")


@contextmanager
def quietly() -> Iterator[None]:
    """Log nothing, for a trial read or a repeated one."""
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(disabled)


def can_read(settings: DataSettings) -> bool:
    with quietly(), suppress(UserError):
        return bool(read_records(settings))
    return False


def _data_path(path: Path | None) -> Path:
    if path is None or (path.name == "demo" and not path.exists()):
        logger.info("Using the built-in demo set of coloured shapes. Give your own with --data.")
        return demo_table()
    try:
        path.stat()
    except OSError as error:
        beside = [each.name for each in path.parent.glob("*")]
        hint = did_you_mean(path.name, beside)
        if not hint.startswith("Did"):
            hint = "Give a table or a folder of photos."
        raise UserError(f"Cannot find the data {path}: {error.strerror}. {hint}") from error
    return path


def data_formats() -> dict[str, DataFormat]:
    """Return every installed data format, by name."""
    formats = {}
    for entry in list_parts("data"):
        try:
            formats[entry.spec] = entry.load()()
        except UserError as error:  # A broken plugin must not stop the other formats.
            logger.warning(str(error))
    return formats


def _read(path: Path, settings: DataSettings, earlier: Dataset | None) -> Records:
    name, data_format = _format_of(path, settings.format)
    _refuse_table_settings(name, settings)
    try:
        if earlier and type(data_format) is LabelTable:
            records = data_format.read(path, settings, earlier.titles)
        else:
            records = data_format.read(path, settings)
        return replace(records, reading={"format": name, **records.reading})
    except UserError as error:
        if name == "folders" and path.is_dir():
            table = _readable_file_in(path)
            if table:
                raise UserError(f"{error} If {table} has the labels, give its path.") from error
        raise


def _readable_file_in(folder: Path) -> Path | None:
    formats = data_formats().values()
    for file in sorted(folder.iterdir()):
        if file.is_file() and any(each.recognises(file) for each in formats):
            return file
    return None


def _format_of(path: Path, forced: str | None) -> tuple[str, DataFormat]:
    if forced:
        return forced.rpartition("/")[2], get_part("data", forced)()
    matching = {name: each for name, each in data_formats().items() if each.recognises(path)}
    if not matching:
        raise UserError(
            f"Cannot tell the format of {path}. Give a folder of photos, a benchmark's folder, or "
            "a table saved as .csv, .tsv, .xlsx, .json, .jsonl or .parquet."
        )
    highest = max(data_format.priority for data_format in matching.values())
    best = [name for name, data_format in matching.items() if data_format.priority == highest]
    if len(best) > 1:
        raise UserError(f"Several formats can read {path}: {listed(best)}. Use --data-format.")
    return best[0], matching[best[0]]


def _refuse_table_settings(name: str, settings: DataSettings) -> None:
    """Refuse column flags for non-tables: an ignored group column would leak between splits."""
    if name not in ("field", "folders"):
        return
    keys = [*TABLE_SETTINGS, "sheet", "encoding"]
    if name == "field":  # Its own lists give the labels.
        keys += ["object_first", "missing"]
    defaults = DataSettings()
    given = [key for key in keys if getattr(settings, key) != getattr(defaults, key)]
    unused = [key for key in given if getattr(settings, key)]
    if unused:
        raise UserError(
            f"--{unused[0].replace('_', '-')} is for a table, and {settings.path} is read in the "
            f"format '{name}'. Give the table's own path, or leave the flag out."
        )
