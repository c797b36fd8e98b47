"""Holding out whole pairs, which become the unseen pairs of val and test."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from czsl_data.splits.draft import MIN_SEEN_SHARE, TEST, TRAIN, VAL, Draft, with_fewer


class _Harm(IntEnum):
    """What holding out a pair does to the label that loses most by it."""

    NONE = 0
    """It keeps `Draft.min_seen_share` of its photos."""
    MILD = 1
    """It keeps half of them."""
    SEVERE = 2
    """It keeps fewer, or it is scarce."""


@dataclass(frozen=True)
class _Move:
    """What it takes to make one pair unseen."""

    groups: list[int]
    """The groups that leave training."""
    pair_count: int
    """How many pairs become unseen. The groups may hold the last photos of other pairs."""
    harm: _Harm


def hold_out_pairs(
    draft: Draft, share: float, order: Sequence[int], target: int, *, required: bool = True
) -> int:
    """Move pairs out of training, to test and val in turn, and return how many went.

    A pair may go if that harms no label: a scarce one keeps all its photos, and any other most.

    Args:
        draft: The split so far, which is changed.
        share: The share of pairs that was asked for. With a larger one, a label may lose more.
        order: The pairs that may go. Earlier ones are preferred.
        target: How many pairs to hold out.
        required: Whether a split that gets no pair in this way takes the least harmful one.

    Raises:
        CannotSplit: Val or test has no unseen pair.
    """
    draft.min_seen_share = max(min(MIN_SEEN_SHARE, 1 - 1.75 * share), 0)
    fewest_rows = draft.row_count * ((1 - share) / 2)
    usual_rows = max(draft.row_count * min(0.75, 1 - 1.25 * share), fewest_rows)
    unseen = {VAL: 0, TEST: 0}

    # A primitive that is seen in one pair only cannot be told from its partner, so that comes last.
    for partners in (2, 1):
        for pair in order:
            if sum(unseen.values()) >= target and all(unseen.values()):
                break
            split = with_fewer(unseen)
            move = _plan(draft, pair, split, usual_rows, partners)
            if move and move.harm == _Harm.NONE:
                draft.move(move.groups, split)
                unseen[split] += move.pair_count

    while not all(unseen.values()):
        split = with_fewer(unseen)
        plans = (_plan(draft, pair, split, fewest_rows, partners=1) for pair in order)
        moves = [move for move in plans if move] if required else []
        if not moves:
            raise draft.error(
                f"Cannot split these {len(draft.pairs):,} pairs: val and test each need a pair "
                "whose attribute and object both remain in training, in other pairs. Add photos of "
                "more combinations of the same attributes and objects."
            )
        move = min(moves, key=lambda move: move.harm)
        draft.move(move.groups, split)
        unseen[split] += move.pair_count
    return sum(unseen.values())


def _plan(draft: Draft, pair: int, split: int, min_rows: float, partners: int) -> _Move | None:
    """Return the move that makes `pair` unseen in `split`, or None if there is none.

    Training must keep `min_rows` rows, and each primitive must stay in `partners` training pairs.
    """
    if not draft.in_training[pair] or _is_held_out_elsewhere(draft, pair, split):
        return None
    groups = [group for group in draft.groups_with[pair] if draft.splits[group] == TRAIN]
    if draft.training_row_count - sum(map(draft.size_of, groups)) < min_rows:
        return None
    emptied = draft.emptied_by(groups)
    if any(_is_held_out_elsewhere(draft, other, split) for other in emptied):
        return None  # A pair that leaves with these photos would be unseen in both val and test.
    lost = Counter(primitive for other in emptied for primitive in draft.primitives_of[other])
    if any(draft.partners[primitive] - count < partners for primitive, count in lost.items()):
        return None
    return _Move(groups, len(emptied), _harm(draft, groups))


def _harm(draft: Draft, groups: list[int]) -> _Harm:
    if not draft.scarce.isdisjoint(groups):
        return _Harm.SEVERE
    if draft.can_spare(groups, draft.min_seen_share):
        return _Harm.NONE
    return _Harm.MILD if draft.can_spare(groups, 0.5) else _Harm.SEVERE


def _is_held_out_elsewhere(draft: Draft, pair: int, split: int) -> bool:
    return any(draft.splits[group] not in (TRAIN, split) for group in draft.groups_with[pair])
