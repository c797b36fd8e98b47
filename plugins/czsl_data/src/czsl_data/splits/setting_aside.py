"""A split for a catalogue in which every product comes in every colour.

There, holding out a pair's products would take a whole object out of training. So each product is
put in one split first, and a held-out pair keeps only the photos of its own split's products.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from czsl_core import Dataset, DataSettings
from czsl_data.splits.draft import (
    ASIDE,
    NEW,
    TEST,
    TRAIN,
    VAL,
    CannotSplit,
    Draft,
    Rows,
    with_fewer,
)
from czsl_data.splits.seen_photos import hold_out_photos

SET_ASIDE = "of held-out pairs, whose products are in another split"
"""The reason under which `Dataset.left_out` counts these photos."""
_ENOUGH = 5
"""A pair with this many photos in a split is as good to hold out there as one with more."""


def set_aside_digests(dataset: Dataset) -> set[str]:
    """Return the digests of the photos that the data has, and its split does not."""
    if SET_ASIDE not in dataset.left_out:
        return set()
    accounted_for = {*dataset.digests, *dataset.partial.digests, *dataset.former_photos}
    return dataset.group_names.keys() - accounted_for


def draw_with_aside(
    rows: Rows,
    settings: DataSettings,
    random: np.random.RandomState,
    allowed: NDArray[np.bool_] | None = None,
) -> NDArray[np.int64]:
    """Return a split [N] that keeps groups whole, and in which some rows are `ASIDE`.

    Args:
        rows: The rows to split.
        settings: The shares to hold out.
        random: It decides which groups and pairs are held out.
        allowed: [N] the rows whose pairs may be held out. By default, all.
    """
    draft = Draft(rows, rows.group_ids())
    hold_out_photos(draft, settings.held_out_photos, random)
    if any(2 * draft.photos_in[TRAIN][each] <= total for each, total in draft.totals.items()):
        raise CannotSplit("There are too few products of each kind to hold some out.")
    order = random.permutation(len(draft.pairs)).tolist()
    if allowed is not None:
        allowed_pairs = set(draft.pair_of[allowed].tolist())
        order = [pair for pair in order if pair in allowed_pairs]
    target = max(2, round(settings.held_out_pairs * len(draft.pairs)))
    split = _SplitOfGroups(rows, draft.result())
    split.hold_out_pairs(order, target)
    return split.splits


def extend_with_aside(
    rows: Rows, splits: NDArray[np.int64], kept: NDArray[np.int64], trained: NDArray[np.bool_]
) -> NDArray[np.int64]:
    """Set aside the new rows that would make one of an earlier run's held-out pairs seen.

    Args:
        rows: The earlier photos and the new ones.
        splits: [N] their split so far.
        kept: [N] the split of each of the earlier run's own photos, and `NEW` for the others.
        trained: [N] whether an earlier run trained on the row's pair.

    Returns:
        `splits`, with `ASIDE` for those rows.
    """
    split = _SplitOfGroups(rows, splits)
    was_held_out = ~trained & ((kept == VAL) | (kept == TEST))
    held_out = np.stack([split.pair_of, kept], 1)[was_held_out]
    for pair, earlier_split in np.unique(held_out, axis=0):
        leaving = split.rows_outside(pair, earlier_split)
        if (kept[leaving] == NEW).all():
            split.splits[leaving] = ASIDE
    return split.splits


class _SplitOfGroups:
    """A split of whole groups, in which pairs become unseen by setting photos aside."""

    def __init__(self, rows: Rows, splits: NDArray[np.int64]) -> None:
        self.splits = splits.copy()
        self.pairs, self.pair_of = rows.pair_ids()
        self.photos = rows.photo_ids()
        self.totals = np.bincount(self.pair_of)
        self.unseen = {VAL: 0, TEST: 0}

    def rows_outside(self, pair: int, split: int) -> NDArray[np.bool_]:
        """Return the rows [N] of the photos that show a pair outside `split`."""
        return np.isin(self.photos, self.photos[(self.pair_of == pair) & (self.splits != split)])

    def hold_out_pairs(self, order: Sequence[int], target: int) -> None:
        """Make `target` pairs unseen, so that each label keeps most of its photos.

        If val or test would then have no unseen pair, a label may lose more.
        """
        photos = np.minimum(self._counts(self.splits), _ENOUGH)
        queues = {
            VAL: sorted(order, key=lambda pair: -photos[VAL, pair]),
            TEST: sorted(order, key=lambda pair: -photos[TEST, pair]),
        }
        self._take_turns(queues, target, min_share=0.5)
        self._take_turns(queues, target=2, min_share=0.0)
        if not all(self.unseen.values()):
            raise CannotSplit("Val and test cannot each get a pair that training lacks.")

    def _take_turns(self, queues: dict[int, list[int]], target: int, min_share: float) -> None:
        remaining = {split: iter(pairs) for split, pairs in queues.items()}
        while sum(self.unseen.values()) < target or not all(self.unseen.values()):
            split = with_fewer(self.unseen)
            pair = next(remaining[split], None)
            if pair is None:
                return
            self._try_pair(pair, split, min_share)

    def _try_pair(self, pair: int, split: int, min_share: float) -> None:
        before = self._counts(self.splits)
        if not (before[TRAIN, pair] and before[split, pair]):
            return
        splits = np.where(self.rows_outside(pair, split), ASIDE, self.splits)
        after = self._counts(splits)
        # With several columns, a photo takes its other pairs along. None of those may vanish.
        was_seen = before[TRAIN] > 0
        is_seen = after[TRAIN] > 0
        if is_seen.sum() != was_seen.sum() - 1:
            return
        unseen_pairs_remain = after[:, ~was_seen].any(0).all()
        splits_have_seen_pairs = after[:, is_seen].any(1).all()
        if not (unseen_pairs_remain and splits_have_seen_pairs):
            return
        if self._labels_keep(before[TRAIN], after[TRAIN], min_share):
            self.splits = splits
            self.unseen[split] += 1

    def _counts(self, splits: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the rows [3, P] of each pair in train, val and test."""
        pairs_by_split = [self.pair_of[splits == split] for split in (TRAIN, VAL, TEST)]
        return np.stack([np.bincount(each, minlength=len(self.pairs)) for each in pairs_by_split])

    def _labels_keep(
        self, before: NDArray[np.int64], after: NDArray[np.int64], share: float
    ) -> bool:
        """Return whether each label that loses training rows keeps more than `share` of all."""
        for label_of in self.pairs.T:
            had = np.bincount(label_of, before)
            has = np.bincount(label_of, after)
            total = np.bincount(label_of, self.totals)
            if ((has < had) & (has <= share * total)).any():
                return False
        return True
