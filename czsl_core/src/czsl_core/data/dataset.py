"""A split set of labelled photos, whatever format it came in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Dataset:
    """N photos. Labels and photos are in an order that does not depend on the format."""

    root: Path
    attributes: tuple[str, ...]
    """In the user's spelling, sorted by `plain_name`."""
    objects: tuple[str, ...]
    images: tuple[str, ...]
    """[N] paths with forward slashes, relative to `root` or absolute."""
    digests: tuple[str, ...]
    """[N] 32 hexadecimal digits that identify each file's content."""
    labels: NDArray[np.int64]
    """[N, 2] attribute and object ids."""
    splits: NDArray[np.int64]
    """[N] indices into `SPLITS`."""
    pairs: Mapping[str, NDArray[np.int64]]
    """Per split, its sorted pairs [P, 2]. A benchmark may list pairs that have no photo."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """How many rows were left out, by reason."""

    def ids(self, split: str) -> NDArray[np.int64]:
        """The indices of a split's photos."""
        return np.flatnonzero(self.splits == SPLITS.index(split))

    def path(self, index: int) -> Path:
        return self.root / self.images[index]
