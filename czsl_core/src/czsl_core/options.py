"""The base of every group of settings."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict


class Options(BaseModel):
    """A part's options. Give each a type, a default and a `Field(description=...)`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


LocalPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
"""A path option. It is stored absolute, so that a run opens from any working directory."""
