"""A split set of labelled photos, whatever format it came in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from czsl_core.data.photos import BadPhoto, digest_of, open_photo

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

    def open_photo(self, index: int) -> Image.Image:
        """Return a photo upright and in RGB. Raise `BadPhoto` if it is gone or has changed."""
        if digest_of(path := self.path(index)) != self.digests[index]:
            raise BadPhoto(path, "it has changed since the run began")
        return open_photo(path)

    def pair_mask(self, split: str) -> NDArray[np.bool_]:
        """Return a mask [A, O] that is true at a split's pairs."""
        mask = np.zeros((len(self.attributes), len(self.objects)), bool)
        mask[tuple(self.pairs[split].T)] = True
        return mask

    def is_seen(self, pairs: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return whether each of `pairs` [P, 2] is a training pair, as [P]."""
        return self.pair_mask("train")[tuple(pairs.T)]

    def absent_from_training(self) -> tuple[list[str], list[str]]:
        """Return the attributes and the objects that no training photo shows."""
        attributes, objects = map(set, self.labels[self.ids("train")].T.tolist())
        return (
            [name for index, name in enumerate(self.attributes) if index not in attributes],
            [name for index, name in enumerate(self.objects) if index not in objects],
        )
