"""The base of every group of settings."""

from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, field_validator

NONE = "none"
"""TOML has no null, so this word stands for it in recipes and flags."""


class Options(BaseModel):
    """A part's options. Give each a type, a default and a `Field(description=...)`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """Read `none` as None, and `3` or `3,6,9` as a list, where the option's type is one."""
        annotation = cls.model_fields[info.field_name or ""].annotation
        types = (annotation, *get_args(annotation))
        if isinstance(value, str) and value.lower() == NONE and type(None) in types:
            return None
        if any(get_origin(each) in (tuple, list) for each in types):
            if isinstance(value, str):
                items = [item.strip() for item in value.split(",")]
                return [item for item in items if item.lower() not in ("", NONE)]
            if isinstance(value, int | float):
                return [value]
        return value


LocalPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
"""A path option. It is stored absolute, so that a run opens from any working directory."""
