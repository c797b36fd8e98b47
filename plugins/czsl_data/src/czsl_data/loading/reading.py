"""Reading the records of the data that the settings name, in any format. No photo is opened."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from czsl_core import (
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
from czsl_data.loading.building import keep
from czsl_data.loading.vocabulary import vocabularies
from czsl_data.tables.table import LabelTable

logger = logging.getLogger(__name__)

TABLE_SETTINGS = (
    *(f"{role}_column" for role in ("image", "attribute", "object", "split", "group", "label")),
    *("attribute_columns", "box_column", "image_folder"),
)


def read_records(settings: DataSettings, earlier: Dataset | None = None) -> Records:
    """Read the records that have a path and both labels, without opening any photo.

    If they are for a run that had the data `earlier`, a shop's options are those that it read.
    """
    path = settings.path
    if is_demo := path is None or (path.name == "demo" and not path.exists()):
        logger.info("Using the built-in demo set of coloured shapes. Give your own with --data.")
    path = demo_table() if is_demo or path is None else _existing(path)
    try:
        records = _read(path, settings, earlier)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    labelled = zip(records.attributes, records.objects, strict=True)
    # A benchmark's own lists say which pairs exist.
    spellings = settings.model_copy(update={"missing": ()}) if records.listed_pairs else settings
    missing = set(filter(spellings.is_missing, {*records.attributes, *records.objects}))
    has_labels = [
        attribute not in missing and object_ not in missing for attribute, object_ in labelled
    ]
    records = keep(records, has_labels, "without an attribute or an object")
    records = keep(records, list(map(bool, records.images)), "without a photo's path")
    if not records.images:
        raise UserError(
            f"{path} has no labelled photos. {describe_left_out(records.left_out)}".strip()
        )
    for label in {*records.attributes, *records.objects}:
        refuse_undecodable("The folder of", label)
    if settings.resplit:
        records = replace(records, splits=None, listed_pairs={})
    defaults = DataSettings()
    shares = ("held_out_pairs", "held_out_photos")
    is_whole = len(set(records.splits or ())) == 3 and not records.implied_split
    if is_whole and any(getattr(settings, key) != getattr(defaults, key) for key in shares):
        raise UserError(f"{path} has its own split. Add --resplit to hold out other shares.")
    if settings.splitter and records.splits:
        raise UserError(f"--splitter would have no effect: {path} has a split. Add --resplit.")
    vocabularies(records, settings)  # Refuses too many labels before any photo is read.
    return records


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
            formats = data_formats().values()
            for file in filter(Path.is_file, sorted(path.iterdir())):
                if any(each.recognises(file) for each in formats):
                    raise UserError(f"{error} If {file} has the labels, give its path.") from error
        raise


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
    keys = _table_settings(settings)
    keys += [key for key in ("sheet", "encoding") if getattr(settings, key)]
    if name == "field":  # Its own lists give the labels.
        keys += ["object_first"] * settings.object_first
        keys += ["missing"] * (settings.missing not in ((), DataSettings().missing))
    for key in keys if name in ("field", "folders") else ():
        raise UserError(
            f"--{key.replace('_', '-')} is for a table, and {settings.path} is read in the "
            f"format '{name}'. Give the table's own path, or leave the flag out."
        )


def _table_settings(settings: DataSettings) -> list[str]:
    """Return those of `TABLE_SETTINGS` that name something."""
    named = [key for key in TABLE_SETTINGS if getattr(settings, key)]
    return [key for key in named if (key, settings.group_column) != ("group_column", "auto")]


def describe_left_out(counts: Mapping[str, int]) -> str:
    reasons = [f"{count:,} {reason}" for reason, count in counts.items() if count]
    return f"Left out: {'; '.join(reasons)}." if reasons else ""
