"""The `[data]` table of a recipe."""

from pydantic import Field

from czsl_core.options import LocalPath, Options


class DataSettings(Options):
    path: LocalPath | None = Field(
        default=None, description="The photos. Without it, the demo set."
    )
    format: str | None = Field(
        default=None, description="A registered data format. Without it, detected."
    )
    image_column: str | None = None
    attribute_column: str | None = None
    object_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    sheet: str | None = Field(
        default=None, description="The sheet of a workbook that has several tables."
    )
    encoding: str | None = Field(default=None, description="Of a text table that is not Unicode.")
    split_seed: int = Field(default=0, ge=0, description="Seeds the split of data that has none.")
    resplit: bool = Field(
        default=False, description="Ignore the data's own split, and draw a new one."
    )
    held_out_pairs: float = Field(
        default=0.2,
        gt=0,
        lt=1,
        description="The share of pairs that a drawn split keeps out of training.",
    )
    held_out_photos: float = Field(
        default=0.2,
        gt=0,
        lt=1,
        description="The share of seen pairs' photos that go to val and test.",
    )
    skip_bad_photos: bool = Field(
        default=False, description="Go on without missing or corrupt photos."
    )
