"""The interface of data formats, their settings, and the records that they return."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from czsl_core.names import plain_name
from czsl_core.options import LocalPath, Options

_SPLIT_NAMES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate", "dev"),
    "test": ("test", "testing"),
}


class DataSettings(Options):
    path: LocalPath | None = Field(
        default=None, description="The dataset's file or folder. By default, the demo set."
    )
    format: str | None = Field(
        default=None, description="A registered data format. By default, it is detected."
    )
    image_column: str | None = None
    attribute_column: str | None = None
    object_column: str | None = None
    split_column: str | None = Field(
        default=None, description="The table's column that says train, val or test."
    )
    group_column: str | None = Field(
        default=None,
        description="The table's column of groups, each of which a drawn split keeps together.",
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


def split_named(text: str) -> str | None:
    """Return `train`, `val` or `test` for a usual spelling such as `Validation`, else None."""
    word = plain_name(text).removesuffix(" set")
    return next((split for split, names in _SPLIT_NAMES.items() if word in names), None)


@dataclass(frozen=True)
class Records:
    """N labelled photos as a format found them: in any order, unchecked, perhaps unsplit."""

    root: Path
    images: Sequence[str]
    """[N] paths with forward slashes, relative to `root` or absolute."""
    attributes: Sequence[str]
    """[N] names. A record with an empty path, attribute or object is left out and counted."""
    objects: Sequence[str]
    _: KW_ONLY
    splits: Sequence[str] | None = None
    """[N] `train`, `val` or `test`. Without them, a split is drawn."""
    groups: Sequence[str] | None = None
    """[N] group names. A drawn split keeps each group on one side. An empty name is no group."""
    listed_pairs: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict)
    """Per split, (attribute, object) names that are candidates even without a photo."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """How many rows the format itself left out, by reason."""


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
            UserError: The data has a fault that the user can mend.
        """

    def read_pairs(self, path: Path) -> list[tuple[int, str, str]] | None:
        """Read the file of `predict --pairs`, if it is in this format.

        Returns:
            The row number, attribute and object of each pair, or None for another format's file.
        """
        return None
