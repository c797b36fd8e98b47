"""The rows of a dataset that have only an attribute or only an object."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class PartialRows:
    """M rows with one label each, of photos that have no row with both. They are in no split.

    A photo has a row for each of its attributes, or one for its object.
    """

    images: tuple[str, ...] = ()
    """[M] paths, as in `Dataset.images`."""
    digests: tuple[str, ...] = ()
    """[M] digests of the files' content, as in `Dataset.digests`."""
    labels: NDArray[np.int64] = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    """[M, 2] attribute and object ids, with -1 for the one that is missing."""
    withheld: frozenset[str] = frozenset()
    """The digests of the photos that stay out of training under any split, such as those that the
    data's own split does not put there."""
    groups: Mapping[str, str] = field(default_factory=dict)
    """By digest, the group of these photos, and of any others that share one with them."""
    were_read: bool = True
    """Whether such rows were looked for. A run that began in an earlier format ignored them."""

    def __len__(self) -> int:
        return len(self.images)

    def only(self, mask: NDArray[np.bool_]) -> "PartialRows":
        """Return the rows where `mask` [M] is true."""
        return replace(
            self,
            images=tuple(compress(self.images, mask)),
            digests=tuple(compress(self.digests, mask)),
            labels=self.labels[mask],
        )
