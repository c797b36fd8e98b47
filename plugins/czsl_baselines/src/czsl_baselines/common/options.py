"""The types of options that many parts have."""

from typing import Annotated

from pydantic import Field

Width = Annotated[int, Field(ge=1, le=16384)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0)]
