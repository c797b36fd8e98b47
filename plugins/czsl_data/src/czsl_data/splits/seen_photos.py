"""Holding out some photos of each seen pair, for val and test."""

import numpy as np

from czsl_data.splits.draft import TEST, TRAIN, VAL, Draft, with_fewer

_ENOUGH = 8
"""A label with this many photos gets some in val and in test."""
_RARE = 32
"""A label with fewer photos than this has few to spare, so its turn comes first."""


def hold_out_photos(
    draft: Draft, share: float, random: np.random.RandomState, *, required: bool = True
) -> None:
    """Move a share of each seen pair's photos to val and test, to within one group.

    Args:
        draft: The split so far, which is changed.
        share: The share of photos to move.
        random: It decides which photos go.
        required: Whether val and test must each get one, even if a label then loses too many.

    Raises:
        CannotSplit: They are `required`, and no pair has a photo to spare.
    """
    holdout = _Holdout(draft, share, random)
    holdout.cover_labels(_RARE)
    holdout.take_share()
    holdout.cover_labels(draft.row_count + 1)
    if required:
        holdout.fill_empty_splits()


class _Holdout:
    def __init__(self, draft: Draft, share: float, random: np.random.RandomState) -> None:
        self.draft = draft
        self.share = share
        self.min_share = draft.min_seen_share * (1 - share)
        """The share of its photos that each primitive keeps in training."""
        self.moved = {VAL: 0, TEST: 0}
        """The number of rows that have gone to each split."""
        pair_rank = random.permutation(len(draft.pairs)).tolist()
        shuffled = random.permutation(len(draft.splits)).tolist()
        free = [g for g in shuffled if draft.splits[g] == TRAIN and g not in draft.fixed]
        self.groups = sorted(free, key=lambda group: pair_rank[draft.pairs_in(group)[0]])
        """The groups that may leave, pair by pair in a random order."""

    def cover_labels(self, below: int) -> None:
        """Give a test and a val photo to each label that has enough photos, but under `below`."""
        draft = self.draft
        primitives = {each for each, count in draft.totals.items() if _ENOUGH <= count < below}
        primitives -= draft.count_photos(draft.fixed).keys()
        for split in (TEST, VAL):
            missing = {each for each in primitives if not draft.photos_in[split][each]}
            for group in self.groups:
                if not missing:
                    break
                shown = missing & draft.count_photos([group]).keys()
                if shown and self._is_harmless(group):
                    self._move(group, split)
                    missing -= shown

    def take_share(self) -> None:
        deficit = 0.0
        for group in self.groups:
            size = self.draft.size_of(group)
            # The cap keeps the next pair from making up for all that rare pairs could not give.
            deficit = min(deficit + self.share * size, 2 * size)
            if deficit >= size / 2 and self._is_harmless(group):
                self._move(group, with_fewer(self.moved))
                deficit -= size

    def fill_empty_splits(self) -> None:
        draft = self.draft
        for group in self.groups:
            if all(self.moved.values()):
                return
            if self._can_leave(group):
                self._move(group, with_fewer(self.moved))
        # Photos of seen pairs may also have left in the groups of held-out pairs.
        with_seen_pairs = {
            split
            for group, split in enumerate(draft.splits)
            if any(draft.in_training[pair] for pair in draft.pairs_in(group))
        }
        if not with_seen_pairs >= {VAL, TEST}:
            raise draft.error(
                "Cannot split the data: val and test each need a photo of a training pair, and no "
                "pair has one to spare. Add more photos of each pair."
            )

    def _can_leave(self, group: int) -> bool:
        """Return whether the group is in training, and its pairs stay seen without it."""
        return self.draft.splits[group] == TRAIN and not self.draft.emptied_by([group])

    def _is_harmless(self, group: int) -> bool:
        """Return whether the group can leave, and its labels keep their share of photos."""
        if not self._can_leave(group):
            return False
        if not self.min_share:
            return True
        return group not in self.draft.scarce and self.draft.can_spare([group], self.min_share)

    def _move(self, group: int, split: int) -> None:
        self.draft.move([group], split)
        self.moved[split] += self.draft.size_of(group)
