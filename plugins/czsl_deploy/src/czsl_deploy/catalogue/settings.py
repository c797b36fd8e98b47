"""How to read a table that is tagged: as the run read its own, but for the user's flags."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from czsl_core import DataSettings, Job, PredictOptions, TableOptions, UserError
from czsl_data import data_settings_of, is_table
from czsl_deploy.catalogue.flags import LABEL_FLAGS, TABLE_FLAGS


def data_flags_in(options: TableOptions) -> dict[str, Any]:
    """Return the options that say how to read the table. Refuse those that have no effect."""
    if options.get("column"):
        raise UserError("`column` is for photos, and not for a table.")
    others = {"fill", *PredictOptions.__annotations__}
    flags = {
        name: value for name, value in options.items() if name not in others and value is not None
    }
    idle = sorted(flags.keys() - TABLE_FLAGS)
    if idle:
        raise UserError(f"--{idle[0].replace('_', '-')} has no effect on a table that is tagged.")
    return flags


def check_source(path: Path, data_format: str | None) -> None:
    """Refuse what is no table's file."""
    if data_format and data_format.rpartition("/")[2] != "table":
        raise UserError(
            f"Only a table has rows to tag, so --data-format cannot be '{data_format}'. For the "
            "photos of a folder, give the folder without that flag."
        )
    if path.is_dir() or not (data_format or is_table(path)):
        raise UserError(f"{path} is no table: a .csv, .tsv, .xlsx, .json, .jsonl or .parquet file.")


def table_settings(run: Job, path: Path, flags: Mapping[str, Any]) -> DataSettings:
    """Return the run's data settings for the table, whose labels may be missing."""
    stored = run.settings.config.data
    settings = data_settings_of(run, path, **flags)
    # For other data, a column's setting is dropped if no labelled photo can be read with it.
    kept = {"image_column", "group_column", "box_column", *_kept_label_settings(stored, flags)}
    restored = {name: getattr(stored, name) for name in kept - flags.keys()}
    if "encoding" not in flags:
        restored["encoding"] = stored.encoding if path == stored.path else None
    if not settings.image_folder:
        restored["image_folder"] = stored.image_folder
    return settings.model_copy(update=restored)


def _kept_label_settings(stored: DataSettings, flags: Mapping[str, Any]) -> set[str]:
    """Return the run's settings for label columns that the user's flags do not contradict."""
    if "label_column" in flags or (stored.label_column and flags.keys() & LABEL_FLAGS):
        return set()
    if flags.keys() & {"attribute_column", "attribute_columns"}:
        return {"object_column"}
    return set(LABEL_FLAGS)
