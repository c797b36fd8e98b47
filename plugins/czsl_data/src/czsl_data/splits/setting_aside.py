"""A split for a catalogue in which every product comes in every colour.

There, holding out a pair's products would take a whole object out of training. So products are
dealt out whole, and a held-out pair keeps only the photos that its own split's products have.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from czsl_core import Dataset, DataSettings
from czsl_data.splits.draft import NEW, TEST, TRAIN, VAL, CannotSplit, Draft, Rows, hold_out_photos

ASIDE = NEW + 1
"""The side of a row that is in no split."""
_ENOUGH = 5
"""A pair with this many photos in a split is as good to hold out there as one with more."""
REASON = "of held-out pairs, whose products are in another split"


def set_aside_digests(dataset: Dataset) -> set[str]:
    """Return the digests of the photos that the data has, and its split does not."""
    if REASON not in dataset.left_out:
        return set()
    return dataset.group_names.keys() - set(dataset.digests) - dataset.former_photos.keys()


def draw_with_aside(
    rows: Rows,
    settings: DataSettings,
    random: np.random.RandomState,
    allowed: NDArray[np.bool_] | None = None,
) -> NDArray[np.int64]:
    """Return the sides [N] of a split that keeps bundles whole. Some rows are `ASIDE`.

    Only the pairs of the `allowed` rows [N] may be held out. By default, all may.
    """
    draft = Draft(rows, rows.bundles(), guarded=True)
    hold_out_photos(draft, settings.held_out_photos, random)
    if any(2 * draft.photos_on[TRAIN][each] <= total for each, total in draft.totals.items()):
        raise CannotSplit("There are too few products of each kind to hold some out.")
    pairs = random.permutation(len(draft.primitives)).tolist()
    if allowed is not None:
        kept = set(draft.pair_of[allowed].tolist())
        pairs = [pair for pair in pairs if pair in kept]
    wanted = max(2, round(settings.held_out_pairs * len(draft.primitives)))
    thinning = _Thinning(rows, draft.result())
    thinning.hold_out(pairs, wanted)
    return thinning.result()


def extend_with_aside(
    rows: Rows, sides: NDArray[np.int64], kept: NDArray[np.int64], trained: NDArray[np.bool_]
) -> NDArray[np.int64]:
    """Return `sides` [N] without the new rows that would make an earlier held-out pair seen.

    `kept` [N] has the sides of an earlier run's own photos, and `NEW` for the others. `trained` [N]
    says whether it trained on the row's pair.
    """
    thinning = _Thinning(rows, sides)
    was_held_out = ~trained & ((kept == VAL) | (kept == TEST))
    for pair, side in np.unique(np.stack([thinning.pair_of, kept], 1)[was_held_out], axis=0):
        leaving = thinning.rows_to_drop(pair, side)
        if (kept[leaving] == NEW).all():
            thinning.sides[leaving] = ASIDE
    return thinning.sides


class _Thinning:
    """A split of whole bundles, from which pairs are taken out."""

    def __init__(self, rows: Rows, sides: NDArray[np.int64]) -> None:
        self.sides = sides.copy()
        self.pairs, pair_of = np.unique(rows.labels, axis=0, return_inverse=True)
        self.pair_of = pair_of.ravel()
        self.photos = np.arange(len(sides)) if rows.photos is None else rows.photos
        self.totals = np.bincount(self.pair_of)
        self.unseen = {TEST: 0, VAL: 0}

    def rows_to_drop(self, pair: int, side: int) -> NDArray[np.bool_]:
        """Return the rows [N] of the photos that show a pair outside `side`."""
        return np.isin(self.photos, self.photos[(self.pair_of == pair) & (self.sides != side)])

    def hold_out(self, pairs: Sequence[int], wanted: int) -> None:
        """Make `wanted` of the pairs unseen, so that each label keeps most of its photos.

        If val or test would then have no unseen pair, a label may lose more.
        """
        photos = np.minimum(self._counts(self.sides), _ENOUGH)
        for least_share, count in ((0.5, wanted), (0.0, 2)):
            queues = {
                side: iter(sorted(pairs, key=(-photos[side]).__getitem__)) for side in self.unseen
            }
            while sum(self.unseen.values()) < count or not all(self.unseen.values()):
                side = min(self.unseen, key=self.unseen.__getitem__)
                pair = next(queues[side], None)
                if pair is None:
                    break
                self._try(pair, side, least_share)

    def result(self) -> NDArray[np.int64]:
        if not all(self.unseen.values()):
            raise CannotSplit("Val and test cannot each get a pair that training lacks.")
        return self.sides

    def _try(self, pair: int, side: int, least_share: float) -> None:
        before = self._counts(self.sides)
        if not (before[TRAIN, pair] and before[side, pair]):
            return
        sides = np.where(self.rows_to_drop(pair, side), ASIDE, self.sides)
        after = self._counts(sides)
        # With several columns, a photo takes its other pairs along. None of those may vanish.
        was_unseen, is_seen = before[TRAIN] == 0, after[TRAIN] > 0
        is_alone = is_seen.sum() == (~was_unseen).sum() - 1
        is_whole = after[:, was_unseen].any(0).all() and after[:, is_seen].any(1).all()
        if is_alone and is_whole and self._keeps(before[TRAIN], after[TRAIN], least_share):
            self.sides = sides
            self.unseen[side] += 1

    def _counts(self, sides: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the rows [3, P] of each pair in train, val and test."""
        count = len(self.pairs)
        return np.stack(
            [np.bincount(self.pair_of[sides == s], minlength=count) for s in (TRAIN, VAL, TEST)]
        )

    def _keeps(self, before: NDArray[np.int64], after: NDArray[np.int64], share: float) -> bool:
        """Return whether each label that loses training rows keeps more than `share` of all."""
        for ids in self.pairs.T:
            had, has, total = (np.bincount(ids, each) for each in (before, after, self.totals))
            if ((has < had) & (has <= share * total)).any():
                return False
        return True
