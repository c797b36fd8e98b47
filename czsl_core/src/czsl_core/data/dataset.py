"""The `Dataset` class: labelled photos and their split, whatever format they came in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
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
    columns: tuple[str, ...] = ()
    """The names of the attribute columns, if there are several. A photo has a row for each."""
    attribute_columns: tuple[int, ...] = ()
    """[A] each attribute's index in `columns`."""
    other_attributes: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """By row, the other attributes of its column that are true of the photo."""
    former_photos: Mapping[str, str] = field(default_factory=dict)
    """By digest, the split of each photo that an earlier run had, and this data has not."""

    def splits_by_digest(self) -> dict[str, str]:
        """Return each photo's split, `former_photos` included. Of several, the first counts."""
        rows = sorted(zip(self.splits.tolist(), self.digests, strict=True), reverse=True)
        return {**self.former_photos, **{digest: SPLITS[split] for split, digest in rows}}

    @cached_property
    def first_rows(self) -> NDArray[np.int64]:
        """[N] the first row, in the same split, of each row's photo."""
        if not (self.columns or self.other_attributes):
            return np.arange(len(self.images))
        first: dict[tuple[str, int], int] = {}
        photos = enumerate(zip(self.images, self.splits.tolist(), strict=True))
        return np.array([first.setdefault(photo, row) for row, photo in photos])

    def others_of(self, ids: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the `other_attributes` [n, K] of the rows `ids`, padded with -1. K may be 0."""
        table = np.full((len(ids), max(map(len, self.other_attributes.values()), default=0)), -1)
        for place, row in enumerate(ids.tolist() if self.other_attributes else ()):
            others = self.other_attributes.get(row, ())
            table[place, : len(others)] = others
        return table

    def ids(self, split: str) -> NDArray[np.int64]:
        """Return the indices [n] of the photos in `split`: "train", "val" or "test"."""
        return np.flatnonzero(self.splits == SPLITS.index(split))

    def path(self, index: int) -> Path:
        """Return the path of photo `index`."""
        return self.root / self.images[index]

    def open_photo(self, index: int, true_colour: bool = True) -> Image.Image:
        """Return photo `index` upright and in RGB. Raise `BadPhoto` if it is gone or changed."""
        if digest_of(path := self.path(index)) != self.digests[index]:
            raise BadPhoto(path, "it has changed since the run began")
        return open_photo(path, true_colour=true_colour)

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
