"""Conversion of the data-reading flags to validated settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from czsl_core import DataSettings, UserError


def data_settings(path: str | Path, flags: Mapping[str, Any]) -> DataSettings:
    """Return the settings for `path`. A flag that is None keeps its default."""
    try:
        return DataSettings(path=Path(path), **{k: v for k, v in flags.items() if v is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        flag = str(fault["loc"][0]).replace("_", "-")
        raise UserError(f"--{flag} {fault['input']}: {fault['msg']}.") from error
