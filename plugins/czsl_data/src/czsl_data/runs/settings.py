"""Fitting the way in which a run read its data to other data."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from czsl_core import DataSettings, Job, Run
from czsl_core.utils import data_path, validated
from czsl_data.loading.reading import TABLE_SETTINGS, can_read

_EXCLUSIVE = (
    ("attribute_column", "attribute_columns", "label_column"),
    ("object_column", "label_column"),
)
"""Sets of settings that exclude each other."""


def overrides_for_data(
    stored: DataSettings, data: str | os.PathLike[str], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the `given` overrides, with those that make a run's data settings suit other data."""
    path, unset = Path(data), ["split_of"]
    for group in _EXCLUSIVE:
        unset += group if any(f"data.{key}" in given for key in group) else ()
    moved: dict[str, Any] = {"data.path": path}
    folder, table = stored.image_folder, stored.path
    if folder and table and folder.is_relative_to(table.parent):
        beside = path.parent / folder.relative_to(table.parent)
        moved |= {"data.image_folder": beside} if beside.is_dir() else {}

    def without(*keys: str) -> dict[str, Any]:
        return (
            moved | {f"data.{k}": getattr(DataSettings(), k) for k in (*unset, *keys)} | {**given}
        )

    is_alike = path.suffix == getattr(stored.path, "suffix", "")
    if is_alike and not (stored.encoding or stored.box_column):
        return without()
    # Each setting is kept if the new data can be read with it, and the last choice reports errors.
    of_file = ["format", "sheet", "encoding"]
    choices = [without(*of_file), without(*of_file, "box_column")]
    if is_alike:
        choices.append(without())
    else:
        columns = [key for key in TABLE_SETTINGS if key != "group_column"]
        plain = [*of_file, *["object_first"] * (not path.is_dir())]
        choices.append(without(*plain, "group_column"))
        if not (stored.attribute_columns and path.is_file()):  # Several have no usual names.
            choices += [without(*plain, *columns), without(*plain, *TABLE_SETTINGS)]
        if path.is_dir():  # A benchmark's folder takes neither of these.
            choices.append(without(*plain, *TABLE_SETTINGS, "missing", "object_first"))
    distinct = {
        validated(DataSettings, _laid_over(stored, each), "data."): each for each in choices
    }
    *first, (_, last) = distinct.items()
    return next((each for settings, each in first if can_read(settings)), last)


def _laid_over(stored: DataSettings, overrides: Mapping[str, Any]) -> dict[str, Any]:
    own = {key.removeprefix("data."): v for key, v in overrides.items() if key.startswith("data.")}
    return stored.model_dump() | own


def data_settings_of(run: Run | Job, data: Any = None, **flags: Any) -> DataSettings:
    """Return how a run reads other `data`: as its own, but for any data `flags`."""
    overrides = {f"data.{name}": value for name, value in flags.items() if value is not None}
    if data is not None:
        overrides = overrides_for_data(run.settings.config.data, data_path(data), overrides)
    return run.settings_with(overrides).config.data
