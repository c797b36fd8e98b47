"""The `Dataset` class: labelled photos and their split, whatever format they came in."""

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
    """N labelled photos and their split. The order of labels and photos is format-independent."""

    root: Path
    attributes: tuple[str, ...]
    """The attribute names in the user's spelling, sorted by `plain_name`."""
    objects: tuple[str, ...]
    images: tuple[str, ...]
    """[N] photo paths with forward slashes, relative to `root` or absolute."""
    digests: tuple[str, ...]
    """[N] digests, each 32 hexadecimal digits that identify a file's content."""
    labels: NDArray[np.int64]
    """[N, 2] attribute and object ids."""
    splits: NDArray[np.int64]
    """[N] each photo's split, as an index into `SPLITS`."""
    pairs: Mapping[str, NDArray[np.int64]]
    """The sorted pairs [P, 2] of each split. A benchmark may list pairs that have no photo."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """The number of rows that were left out, by reason."""
    groups: tuple[str, ...] = ()
    """[N] if the data has groups: photos with one non-empty value stay together. Not stored."""

    def ids(self, split: str) -> NDArray[np.int64]:
        """Return the indices [n] of the photos in `split`: "train", "val" or "test"."""
        return np.flatnonzero(self.splits == SPLITS.index(split))

    def path(self, index: int) -> Path:
        """Return the path of photo `index`."""
        return self.root / self.images[index]

    def open_photo(self, index: int) -> Image.Image:
        """Return photo `index` upright and in RGB. Raise `BadPhoto` if it is gone or changed."""
        if digest_of(path := self.path(index)) != self.digests[index]:
            raise BadPhoto(path, "it has changed since the run began")
        return open_photo(path)

    def pair_mask(self, split: str) -> NDArray[np.bool_]:
        """Return a mask [A, O] that is true at the pairs of `split`."""
        mask = np.zeros((len(self.attributes), len(self.objects)), bool)
        mask[tuple(self.pairs[split].T)] = True
        return mask

    def is_seen(self, pairs: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return whether each of `pairs` [P, 2] is a training pair, as [P]."""
        return self.pair_mask("train")[tuple(pairs.T)]

    def absent_from_training(self) -> tuple[list[str], list[str]]:
        """Return the names of the attributes, and of the objects, that no training photo shows."""
        attributes, objects = map(set, self.labels[self.ids("train")].T.tolist())
        return (
            [name for index, name in enumerate(self.attributes) if index not in attributes],
            [name for index, name in enumerate(self.objects) if index not in objects],
        )
