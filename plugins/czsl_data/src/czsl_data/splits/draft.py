"""A split under construction. Every group of rows starts in training, and moves out whole."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from czsl_core import UserError
from czsl_data.splits.components import group_ids

TRAIN, VAL, TEST = range(3)
NEW = 3
"""In place of a split, for a row that has none yet."""
ASIDE = 4
"""In place of a split, for a row that is left out of all three."""
MIN_SEEN_SHARE = 0.65
"""The share of a label's photos that stays in seen pairs. Four fifths of that is still most."""
_SCARCE = 15
"""A label with fewer photos than this, and under a third of the median's, keeps all in training."""


class CannotSplit(UserError):
    """The error for data with too few pairs or photos for a compositional split."""


@dataclass(frozen=True)
class Rows:
    """N labelled rows to split."""

    labels: NDArray[np.int64]
    """[N, 2] attribute and object ids."""
    group_keys: Sequence[Sequence[str]] = ()
    """Lists [N]. Rows with the same non-empty value in any of them stay in one split."""
    photos: NDArray[np.int64] | None = None
    """[N] a number that the rows of one photo share. By default, each row is a photo."""

    def group_ids(self) -> NDArray[np.int64]:
        return group_ids(len(self.labels), self.group_keys)

    def photo_ids(self) -> NDArray[np.int64]:
        return np.arange(len(self.labels)) if self.photos is None else self.photos

    def pair_ids(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the distinct pairs [P, 2] in sorted order, and [N] each row's index in them."""
        width = self.labels[:, 1].max() + 1
        codes = self.labels[:, 0] * width + self.labels[:, 1]
        distinct, pair_of = np.unique(codes, return_inverse=True)
        return np.stack(np.divmod(distinct, width), 1), pair_of

    def only(self, ids: NDArray[np.int64]) -> "Rows":
        keys = [[values[row] for row in ids.tolist()] for values in self.group_keys]
        return Rows(self.labels[ids], keys, self.photo_ids()[ids])


class Draft:
    """The split of each group so far, with the counts that say what may leave training next.

    A primitive is an attribute or an object. Objects are numbered below zero, so that both kinds
    share one counter.
    """

    def __init__(self, rows: Rows, group_of: NDArray[np.int64]) -> None:
        self.group_of = group_of
        self.pairs, self.pair_of = rows.pair_ids()
        self.primitives_of = [(attr, -1 - obj) for attr, obj in self.pairs.tolist()]
        """The two primitives of each pair."""
        self.partners = Counter(primitive for both in self.primitives_of for primitive in both)
        """For each primitive, the number of its pairs that are in training."""
        self.in_training: list[int] = np.bincount(self.pair_of).tolist()
        """For each pair, the number of its rows that are in training."""
        self.row_count = len(group_of)
        self.training_row_count = len(group_of)
        self.splits = [TRAIN] * (int(group_of.max()) + 1)
        """The split of each group."""
        self.fixed: set[int] = set()
        """The groups that must stay in training."""
        self.min_seen_share = MIN_SEEN_SHARE
        """The share of each primitive's photos that holding out pairs leaves in training."""

        # The rows in the order of their groups. Those of one photo add up to a weight of 1.
        order = np.argsort(group_of, kind="stable")
        photos = rows.photo_ids()
        self._row_pairs: list[int] = self.pair_of[order].tolist()
        self._row_weights: list[float] = (1 / np.bincount(photos)[photos])[order].tolist()
        self._starts: list[int] = [0, *np.bincount(group_of).cumsum().tolist()]

        self.groups_with: dict[int, list[int]] = defaultdict(list)
        """For each pair, the groups that have a row of it."""
        for group in range(len(self.splits)):
            for pair in set(self.pairs_in(group)):
                self.groups_with[pair].append(group)
        self.totals = self.count_photos(range(len(self.splits)))
        """The number of photos of each primitive."""
        self.photos_in = [defaultdict(float, counts) for counts in (self.totals, {}, {})]
        """The same for each split."""
        self.scarce = self._scarce_groups()
        """The groups that show a scarce label. They leave training only as a last resort."""

    def _scarce_groups(self) -> set[int]:
        attributes = [primitive for primitive in self.totals if primitive >= 0]
        objects = [primitive for primitive in self.totals if primitive < 0]
        scarce = set()
        for primitives in (attributes, objects):
            median = np.median([self.totals[primitive] for primitive in primitives])
            limit = min(_SCARCE, median / 3)
            scarce |= {primitive for primitive in primitives if self.totals[primitive] < limit}
        groups = set()
        for pair, both in enumerate(self.primitives_of):
            if scarce.intersection(both):
                groups.update(self.groups_with[pair])
        return groups

    def result(self) -> NDArray[np.int64]:
        """Return the split [N] of each row."""
        return np.array(self.splits, dtype=np.int64)[self.group_of]

    def pairs_in(self, group: int) -> list[int]:
        """Return the pair of each of a group's rows."""
        return self._row_pairs[self._starts[group] : self._starts[group + 1]]

    def size_of(self, group: int) -> int:
        return self._starts[group + 1] - self._starts[group]

    def count_photos(self, groups: Iterable[int]) -> dict[int, float]:
        """Count the groups' photos by primitive. For its object, a photo's rows count as one."""
        counts: dict[int, float] = defaultdict(float)
        for group in groups:
            for row in range(self._starts[group], self._starts[group + 1]):
                attribute, object_ = self.primitives_of[self._row_pairs[row]]
                counts[attribute] += 1
                counts[object_] += self._row_weights[row]
        return counts

    def can_spare(self, groups: Iterable[int], share: float) -> bool:
        """Return whether each primitive keeps `share` of its photos without the groups."""
        training = self.photos_in[TRAIN]
        slack = 1e-6  # The counts are sums of fractions, and must not fail a limit by rounding.
        return all(
            training[primitive] - count >= share * self.totals[primitive] - slack
            for primitive, count in self.count_photos(groups).items()
        )

    def emptied_by(self, groups: Iterable[int]) -> list[int]:
        """Return the pairs that would become unseen if the groups moved out."""
        leaving: dict[int, int] = defaultdict(int)
        for group in groups:
            for pair in self.pairs_in(group):
                leaving[pair] += 1
        return [pair for pair, count in leaving.items() if count == self.in_training[pair]]

    def move(self, groups: Sequence[int], split: int) -> None:
        """Move groups from training to `split`."""
        for primitive, count in self.count_photos(groups).items():
            self.photos_in[TRAIN][primitive] -= count
            self.photos_in[split][primitive] += count
        for group in groups:
            self.splits[group] = split
            for pair in self.pairs_in(group):
                self.training_row_count -= 1
                self.in_training[pair] -= 1
                if not self.in_training[pair]:
                    self.partners.subtract(self.primitives_of[pair])

    def error(self, message: str) -> CannotSplit:
        """Return the error for data that cannot be split, with a hint if groups may be why."""
        if len(self.splits) < self.row_count:
            message += (
                " Copies of a photo and those of one group stay together, which may prevent it. "
                "If a column of product ids groups too many, give --group-column none."
            )
        return CannotSplit(message)


def with_fewer(counts: dict[int, int]) -> int:
    """Return the held-out split whose count is lower. On a tie, it is test."""
    return VAL if counts[VAL] < counts[TEST] else TEST
