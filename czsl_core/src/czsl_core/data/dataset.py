"""The `Dataset` class: labelled photos and their split, whatever format they came in."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from czsl_core.data.partial_rows import PartialRows
from czsl_core.data.photos import BadPhoto, digest_of, open_photo
from czsl_core.data.vocabulary import Vocabulary

SPLITS = ("train", "val", "test")
"""The splits' names. `Dataset.splits` holds indices into this."""

GroupName = tuple[str, str]
"""A kind of group, such as "sku", and the name of one."""
PairKey = tuple[str, str, str]
"""An attribute column's title, and the `label_key` of an attribute and of an object."""


@dataclass(frozen=True)
class Dataset:
    """N labelled photos and their split. The order of labels and photos is format-independent."""

    root: Path
    """The folder that relative paths in `images` start from."""
    attributes: tuple[str, ...]
    """The attribute names in the user's spelling, sorted by `plain_name`."""
    objects: tuple[str, ...]
    """The object names, spelt and sorted likewise."""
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
    """[N] photos with one non-empty value stay in one split, as copies or as one product's."""
    columns: tuple[str, ...] = ()
    """The names of the attribute columns, if there are several. A photo has a row for each."""
    attribute_columns: tuple[int, ...] = ()
    """[A] each attribute's index in `columns`."""
    other_attributes: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """By row, the other attributes of its column that are true of the photo."""
    former_photos: Mapping[str, str] = field(default_factory=dict)
    """By digest, the split of each photo that an earlier run had and this data lacks."""
    former_pairs: tuple[PairKey, ...] = ()
    """The pairs that earlier runs trained on."""
    group_names: Mapping[str, tuple[GroupName, ...]] = field(default_factory=dict)
    """By digest, the groups that the data puts a photo in. It covers `former_photos` and
    `partial`, as `thumbnails` does."""
    thumbnails: Mapping[str, bytes] = field(default_factory=dict)
    """By digest, the thumbnail that near copies are found by."""
    titles: Mapping[str, str] = field(default_factory=dict)
    """The titles of the table's columns, by role."""
    is_drawn: bool = field(default=False, compare=False)
    """Whether the split seed had a part in the split."""
    partial: PartialRows = field(default_factory=PartialRows)
    """Further rows, with only an attribute or only an object. `partial_trains` says which train."""

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The labels, with the attributes in their columns."""
        if self.columns:
            column_of = np.array(self.attribute_columns, np.int64)
            return Vocabulary(self.attributes, self.objects, self.columns, column_of)
        title = self.titles.get("attribute", "")
        column_of = np.zeros(len(self.attributes), np.int64)
        return Vocabulary(self.attributes, self.objects, (title,), column_of)

    def splits_by_digest(self) -> dict[str, str]:
        """Return each photo's split. Of several, the first counts.

        It covers `former_photos`, and the photos of the `partial` rows that train.
        """
        partial = dict.fromkeys(compress(self.partial.digests, self.partial_trains), "train")
        rows = sorted(zip(self.splits.tolist(), self.digests, strict=True), reverse=True)
        return {
            **self.former_photos,
            **partial,
            **{digest: SPLITS[split] for split, digest in rows},
        }

    @cached_property
    def partial_trains(self) -> NDArray[np.bool_]:
        """[M] whether each of the `partial` rows trains under this split.

        A photo does not if it is withheld, if its group has a photo in val or test, or if a label
        of it belongs to a held-out pair, which the photo could then show.
        """
        partial = self.partial
        if not partial:
            return np.zeros(0, bool)
        held_out_pairs = (self.pair_mask("val") | self.pair_mask("test")) & ~self.pair_mask("train")
        held_out_attributes, held_out_objects = held_out_pairs.nonzero()
        may_be_held_out = np.isin(partial.labels[:, 0], held_out_attributes)
        may_be_held_out |= np.isin(partial.labels[:, 1], held_out_objects)
        waiting = partial.withheld.union(compress(partial.digests, may_be_held_out))
        held_out_photos = compress(self.digests, self.splits != SPLITS.index("train"))
        held_out_groups = {partial.groups.get(digest, digest) for digest in held_out_photos}
        return np.array(
            [
                digest not in waiting and partial.groups.get(digest, digest) not in held_out_groups
                for digest in partial.digests
            ]
        )

    def count_partial_photos(self) -> dict[str, int]:
        """Return how many of the `partial` rows' photos "train", and how many are "waiting"."""
        train = len(set(compress(self.partial.digests, self.partial_trains)))
        return {"train": train, "waiting": len(set(self.partial.digests)) - train}

    def with_partial_rows(self) -> "Dataset":
        """Return a dataset to read photos from, in which the `partial` rows follow the N others.

        A missing label is -1 there, and so is the split of a row that does not train.
        """
        partial = self.partial
        if not partial:
            return self
        splits = np.where(self.partial_trains, SPLITS.index("train"), -1)
        return replace(
            self,
            images=self.images + partial.images,
            digests=self.digests + partial.digests,
            labels=np.concatenate([self.labels, partial.labels]),
            splits=np.concatenate([self.splits, splits]),
            groups=(),
            partial=PartialRows(),
        )

    @cached_property
    def first_rows(self) -> NDArray[np.int64]:
        """[N] the first row, in the same split, of each row's photo."""
        if not (self.columns or self.other_attributes):
            return np.arange(len(self.images))
        first: dict[tuple[str, int], int] = {}
        photos = enumerate(zip(self.images, self.splits.tolist(), strict=True))
        return np.array([first.setdefault(photo, row) for row, photo in photos])

    def only(self, ids: NDArray[np.int64]) -> "Dataset":
        """Return the dataset of the rows `ids`, with the same labels and lists of pairs.

        It keeps the `partial` rows. One that does not train here does not train there either.
        """
        rows = ids.tolist()
        waiting = frozenset(compress(self.partial.digests, ~self.partial_trains))
        others = self.other_attributes
        return replace(
            self,
            images=tuple(self.images[row] for row in rows),
            digests=tuple(self.digests[row] for row in rows),
            groups=tuple(self.groups[row] for row in rows) if self.groups else (),
            labels=self.labels[ids],
            splits=self.splits[ids],
            other_attributes={new: others[row] for new, row in enumerate(rows) if row in others},
            partial=replace(self.partial, withheld=waiting),
        )

    def count_photos(self, ids: NDArray[np.int64]) -> int:
        """Return how many photos the rows `ids` show. A photo may have several rows."""
        return len(np.unique(self.first_rows[ids]))

    def others_of(self, ids: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the `other_attributes` [n, K] of the rows `ids`, padded with -1. K may be 0."""
        width = max(map(len, self.other_attributes.values()), default=0)
        table = np.full((len(ids), width), -1)
        if not width:
            return table
        for index, row in enumerate(ids.tolist()):
            others = self.other_attributes.get(row, ())
            table[index, : len(others)] = others
        return table

    def ids(self, split: str) -> NDArray[np.int64]:
        """Return the indices [n] of the photos in `split`: "train", "val" or "test"."""
        return np.flatnonzero(self.splits == SPLITS.index(split))

    def path(self, index: int) -> Path:
        """Return the path of photo `index`."""
        return self.root / self.images[index]

    def open_photo(self, index: int, true_colour: bool = True) -> Image.Image:
        """Return photo `index` upright and in RGB. Raise `BadPhoto` if it is gone or changed."""
        path = self.path(index)
        if digest_of(path) != self.digests[index]:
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


@dataclass(frozen=True)
class ScoredData:
    """Photos to score a run on, under its labels' ids. The seen pairs are the run's."""

    dataset: Dataset
    """In it, some label of the run's stands in for each that the run lacks."""
    lacking: NDArray[np.bool_]
    """[N, 2] whether the run lacks each row's attribute, and its object."""
    left_out: Mapping[str, int]
    """By reason, how many photos the protocol's metrics leave out."""
    names: NDArray[np.str_]
    """[N, 2] each row's attribute and object, as the data spells them."""

    @property
    def known(self) -> Dataset:
        """The rows of `dataset` whose attribute and object the run both has."""
        return self.dataset.only(np.flatnonzero(~self.lacking.any(1)))
