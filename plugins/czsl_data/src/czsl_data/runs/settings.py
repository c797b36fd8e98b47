"""Fitting the way in which a run read its data to other data."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from czsl_core import DataSettings, Job, Run, RunFolder
from czsl_core.utils import data_path, validated
from czsl_data.loading.reading import TABLE_SETTINGS, can_read

_EXCLUSIVE = (
    ("attribute_column", "attribute_columns", "label_column"),
    ("object_column", "label_column"),
)
"""Sets of settings that exclude each other."""
_FILE_SETTINGS = ("format", "sheet", "encoding")


def stored_data_settings(folder: RunFolder) -> DataSettings:
    """Return the data settings that a run was trained with. Its parts need not be installed."""
    return overridden(DataSettings(), folder.info["settings"])


def overridden(settings: DataSettings, overrides: Mapping[str, Any]) -> DataSettings:
    """Return `settings` with those of the `overrides`, by `--set` key, that are data settings."""
    values = {
        name: overrides.get(f"data.{name}", getattr(settings, name))
        for name in DataSettings.model_fields
    }
    return validated(DataSettings, values, "data.")


def data_settings_of(run: Run | Job, data: Any = None, **flags: Any) -> DataSettings:
    """Return how a run reads other `data`: as its own, except for any data `flags`."""
    overrides = {f"data.{name}": value for name, value in flags.items() if value is not None}
    if data is not None:
        overrides = overrides_for_data(run.settings.config.data, data_path(data), overrides)
    return run.settings_with(overrides).config.data


def overrides_for_data(
    stored: DataSettings, data: str | os.PathLike[str], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the `given` overrides, with those that make a run's data settings suit other data."""
    path = Path(data)
    common = _locations(stored, path) | _defaults(["split_of"])
    for exclusive in _EXCLUSIVE:
        if any(f"data.{name}" in given for name in exclusive):
            common |= _defaults(exclusive)
    choices = {}
    for names in _settings_to_reset(stored, path):
        overrides = {**common, **_defaults(names), **given}
        choices[overridden(stored, overrides)] = overrides
    *preferred, last = choices  # The last is not tried, so that loading reports its error.
    return choices[next(filter(can_read, preferred), last)]


def _locations(stored: DataSettings, path: Path) -> dict[str, Any]:
    """Return the data's new path, and that of a folder of photos that has moved with the table."""
    locations = {"data.path": path}
    if stored.image_folder and stored.path:
        table_folder = stored.path.parent
        if stored.image_folder.is_relative_to(table_folder):
            moved = path.parent / stored.image_folder.relative_to(table_folder)
            if moved.is_dir():
                locations["data.image_folder"] = moved
    return locations


def _defaults(names: Iterable[str]) -> dict[str, Any]:
    return {f"data.{name}": getattr(DataSettings(), name) for name in names}


def _settings_to_reset(stored: DataSettings, path: Path) -> list[list[str]]:
    """Return the sets of stored settings that the new data may not fit, in the order to try."""
    is_same_kind = path.suffix == (stored.path.suffix if stored.path else "")
    if is_same_kind and not (stored.encoding or stored.box_column):
        return [[]]
    choices = [[*_FILE_SETTINGS], [*_FILE_SETTINGS, "box_column"]]
    if is_same_kind:
        return [*choices, []]
    always = list(_FILE_SETTINGS)
    if not path.is_dir():
        always.append("object_first")
    choices.append([*always, "group_column"])
    if not (stored.attribute_columns and path.is_file()):  # Several columns have no usual names.
        choices.append([*always, *(name for name in TABLE_SETTINGS if name != "group_column")])
        choices.append([*always, *TABLE_SETTINGS])
    if path.is_dir():  # A benchmark's folder takes neither of the last two.
        choices.append([*always, *TABLE_SETTINGS, "missing", "object_first"])
    return choices
