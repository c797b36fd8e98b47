"""Conversion of the data-reading flags to validated settings."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from czsl_core import Dataset, DataSettings, UserError
from czsl_data.tables.objects import store


def data_settings(path: Any, flags: Mapping[str, Any]) -> DataSettings:
    """Return the settings for `path`. A flag that is None keeps its default."""
    stored = path if isinstance(path, str | os.PathLike) else store(path)
    if stored is None:
        raise UserError(f"Cannot read data of the type {type(path).__name__}.")
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return DataSettings(path=Path(stored), **given)
    except ValidationError as error:
        fault = error.errors()[0]
        flag = str(fault["loc"][0]).replace("_", "-")
        raise UserError(f"--{flag} {fault['input']}: {fault['msg']}.") from error


def refuse_idle_seed(dataset: Dataset, flags: Mapping[str, Any]) -> None:
    """Refuse a seed for the split of data that has its own."""
    if flags.get("split_seed") and not dataset.is_drawn:
        raise UserError(
            "--split-seed would have no effect: the data has its own split. Add --resplit."
        )
