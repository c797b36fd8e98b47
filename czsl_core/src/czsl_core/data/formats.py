"""What a data format is, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import ClassVar

from czsl_core.data.settings import DataSettings
from czsl_core.names import plain_name

_SPLIT_NAMES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate", "dev"),
    "test": ("test", "testing"),
}


def split_named(text: str) -> str | None:
    """`train`, `val` or `test` for a usual spelling of one, such as `Validation`."""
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
    """[N] values. A drawn split keeps equal ones, other than the empty one, on one side."""
    listed_pairs: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict)
    """Per split, (attribute, object) names that are candidates even without a photo."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """How many rows the format itself left out, by reason."""


class DataFormat(ABC):
    """One way to store labelled photos. Register a subclass under the kind `data`.

    czsl merges spellings, checks the photos, orders them and draws a split where there is none.
    """

    priority: ClassVar[int] = 0
    """Of the formats that recognise a path, the highest reads it. The core's are below zero."""

    @abstractmethod
    def recognises(self, path: Path) -> bool:
        """Whether an existing file or folder looks like this format. Keep it quick."""

    @abstractmethod
    def read(self, path: Path, settings: DataSettings) -> Records:
        """Raise `UserError` for what the user can mend."""
