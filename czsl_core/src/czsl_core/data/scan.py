"""The faults that reading some data has found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from czsl_core.data.dataset import Dataset


@dataclass(frozen=True, kw_only=True)
class DataScan:
    """A dataset with its faults. Bad photos are in it, unless the settings skip them."""

    dataset: Dataset
    """The photos and their labels."""
    split: Literal["given", "drawn", "none"]
    """The origin of the split. With "none", none can be drawn and every photo is in training."""
    obstacles: list[str]
    """The reasons why the split cannot be trained and evaluated on."""
    missing_photos: list[str]
    """The paths that the data names and that have no file."""
    unreadable_photos: dict[str, str]
    """The reason why each unreadable photo cannot be read, by path."""
    shared_photos: list[list[int]]
    """The indices of each set of identical photos that is in more than one split."""
    conflicting_photos: list[list[int]]
    """The indices of each set of identical photos that has more than one label."""
    shared_groups: list[str]
    """The groups that are in more than one split."""
    near_copies: list[list[int]] = field(default_factory=list)
    """The indices of each set of near copies that is in more than one split."""
    reading: Mapping[str, str] = field(default_factory=dict)
    """How the data was read."""
