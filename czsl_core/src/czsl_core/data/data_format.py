"""The interface of data formats, their settings, and the records that they return."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, model_validator

from czsl_core.common.names import label_key
from czsl_core.common.options import LocalPath, Options

AUTO = "auto"


class DataSettings(Options):
    """The table [data]: where the photos are, and how to read and split them."""

    path: LocalPath | None = Field(
        default=None, description="The dataset's file or folder. By default, the demo set."
    )
    format: str | None = Field(
        default=None, description="A registered data format. By default, it is detected."
    )
    image_column: str | None = Field(default=None, description="The table's column of photo paths.")
    attribute_column: str | None = Field(
        default=None,
        description="The table's column of attributes, or a shop's option, such as Color.",
    )
    object_column: str | None = Field(default=None, description="The table's column of objects.")
    split_column: str | None = Field(
        default=None, description="The table's column that says train, val or test."
    )
    group_column: str | None = Field(
        default=AUTO,
        description="The table's column of groups, each of which stays in one split. `auto` takes "
        "those that are named as product ids are, such as `sku`, and `none` none.",
    )
    attribute_columns: tuple[str, ...] = Field(
        default=(),
        description="Several columns of attributes. Those of one column exclude each other.",
    )
    label_column: str | None = Field(
        default=None, description="The table's one column that holds both words, as in red_shoes."
    )
    box_column: str | None = Field(
        default=None,
        description="The table's column of boxes, as x, y, width and height in pixels, or four "
        "columns with commas between. Each box is a photo.",
    )
    object_first: bool = Field(
        default=False, description="Folder names and the label column give the object first."
    )
    image_folder: LocalPath | None = Field(
        default=None, description="The folder of the photos that a table's names, ids or URLs mean."
    )
    missing: tuple[str, ...] = Field(
        default=(
            "NA",
            "N/A",
            "#N/A",
            "NaN",
            "null",
            "-",
            "?",
            "no label",
            "unlabelled",
            "unlabeled",
        ),
        description="The spellings of no label.",
    )
    sheet: str | None = Field(
        default=None, description="The sheet of a workbook that has several tables."
    )
    encoding: str | None = Field(
        default=None, description="The encoding of a text table that is not Unicode."
    )
    split_seed: int = Field(
        default=0, ge=0, description="The seed of the split that is drawn for data without one."
    )
    splitter: str | None = Field(
        default=None, description="A registered rule for drawing the split. By default, at random."
    )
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
        default=False, description="Leave out photos that are missing or corrupt."
    )
    split_of: LocalPath | None = Field(
        default=None, description="A run whose photos keep the split they had. `--from` sets it."
    )
    earlier_photos: Literal["auto", "add", "leave"] = Field(
        default="auto",
        description="Whether to add the photos of `split_of` that the data lacks. `auto` adds them "
        "if it lacks more than half.",
    )

    @model_validator(mode="before")
    @classmethod
    def _folder_beside_the_table(cls, values: Any) -> Any:
        """Take a relative `image_folder` that is not in the working folder from the table's."""
        if type(values) is not dict:
            return values
        path = values.get("path")
        folder = values.get("image_folder")
        if not (isinstance(path, str | Path) and isinstance(folder, str | Path)):
            return values
        path = Path(path).expanduser()
        folder = Path(folder).expanduser()
        is_folder = os.path.isdir  # Unlike Path.is_dir, it never raises.
        table_folder = path if is_folder(path) else path.parent
        if not is_folder(folder) and is_folder(table_folder / folder):
            return values | {"image_folder": table_folder / folder}
        return values

    def is_missing(self, label: str) -> bool:
        """Return whether a cell or a folder's name stands for no label."""
        return not label.strip() or label_key(label) in _keys_of(self.missing)


DATA_FLAGS = [
    name for name in DataSettings.model_fields if name not in ("path", "split_of", "earlier_photos")
]
"""The data settings that have a flag of their name."""


@cache
def _keys_of(labels: tuple[str, ...]) -> set[str]:
    return set(map(label_key, labels))


@dataclass(frozen=True)
class Records:
    """N labelled photos as a format found them: in any order, unchecked, perhaps unsplit."""

    root: Path
    """The folder that relative paths in `images` start from."""
    images: Sequence[str]
    """[N] paths with forward slashes, relative to `root` or absolute."""
    attributes: Sequence[str]
    """[N] names. A record with only an attribute or only an object goes to `Dataset.partial`. One
    with neither, or with no path, is left out and counted."""
    objects: Sequence[str]
    """[N] the objects' names, as for `attributes`."""
    _: KW_ONLY
    splits: Sequence[str] | None = None
    """[N] `train`, `val` or `test`. What is lacking of a split is drawn."""
    groups: Sequence[str] | None = None
    """[N] group names. Each group stays in one split. An empty name is no group."""
    group_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """More `groups`, by the kind of name, such as "sku". Names of two kinds are unrelated."""
    listed_pairs: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict)
    """Per split, (attribute, object) names that are candidates even without a photo."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """How many rows the format itself left out, by reason."""
    columns: Sequence[str] | None = None
    """[N] with several attributes to a photo, the column of each record's. A photo then has a
    record for each."""
    gaps: Sequence[str] | None = None
    """[N] why a record lacks a label, or "". If it is left out, it is counted under this reason."""
    implied_split: bool = False
    """Whether `splits` were only inferred, so that a drawn split may replace an unusable one."""
    reading: Mapping[str, str] = field(default_factory=dict)
    """How the data was read, for `czsl data inspect`, as in {"object": "the column 'Type'"}."""
    titles: Mapping[str, str] = field(default_factory=dict)
    """A table's column titles by role, as in {"attribute": "Colour"}."""
    whole: bool = False
    """Whether these are all the fully labelled photos, so that an earlier run's are not added."""


class DataFormat(ABC):
    """One way to store labelled photos. Register a subclass under the kind `data`.

    czsl merges spellings, checks the photos, orders them and draws a split where there is none.
    """

    kind: ClassVar[str] = "data"
    priority: ClassVar[int] = 0
    """The format's rank: the highest that recognises a path reads it. czsl's own are below zero."""

    @abstractmethod
    def recognises(self, path: Path) -> bool:
        """Return whether an existing file or folder looks like this format. Keep it quick."""

    @abstractmethod
    def read(self, path: Path, settings: DataSettings) -> Records:
        """Return the labelled photos at `path`, read as the run's data `settings` say.

        Raises:
            UserError: The data has a fault that the user can fix.
        """

    def store(self, data: object) -> Path | None:
        """Write data that was given as a Python object where `read` can read it.

        Returns:
            The path, or None for an object that is not this format's.
        """
        return None

    def read_pairs(self, path: Path) -> list[tuple[int, str, str]] | None:
        """Read the file of `predict --pairs`, if it is in this format.

        Returns:
            The row number, attribute and object of each pair, or None for another format's file.
        """
        return None
