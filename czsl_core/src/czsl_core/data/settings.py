"""The `[data]` table of a recipe."""

from pydantic import Field

from czsl_core.options import LocalPath, Options


class DataSettings(Options):
    path: LocalPath | None = Field(None, description="The photos. Without it, the demo set.")
    image_column: str | None = None
    attribute_column: str | None = None
    object_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    split_seed: int = Field(0, ge=0, description="Seeds the split of data that has none.")
    skip_bad_photos: bool = Field(False, description="Go on without missing or corrupt photos.")
