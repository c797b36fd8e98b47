"""Random compositional splits: val and test each get pairs that training never shows."""

import logging
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from czsl_core import DataSettings
from czsl_data.splits.draft import NEW, TEST, TRAIN, VAL, CannotSplit, Draft, Rows
from czsl_data.splits.seen_photos import hold_out_photos
from czsl_data.splits.unseen_pairs import hold_out_pairs

logger = logging.getLogger(__name__)


def draw_split(rows: Rows, settings: DataSettings) -> NDArray[np.int64]:
    """Draw a split, and return [N] indices into `SPLITS`."""
    random = generator(settings)
    draft = Draft(rows, rows.group_ids())
    order = random.permutation(len(draft.pairs)).tolist()
    target = max(2, round(settings.held_out_pairs * len(order)))
    count = hold_out_pairs(draft, settings.held_out_pairs, order, target)
    if count < target:
        is_default = settings.held_out_pairs == DataSettings().held_out_pairs
        logger.log(
            logging.INFO if is_default else logging.WARNING,
            f"Only {count:,} pairs are held out, not {target:,}: more would take too many photos "
            "of an attribute or an object out of training.",
        )
    hold_out_photos(draft, settings.held_out_photos, random)
    return draft.result()


def complete_split(
    rows: Rows, given: NDArray[np.int64], settings: DataSettings
) -> NDArray[np.int64]:
    """Return `given` [N]. If it has training and just one other split, draw the third from it."""
    present = set(given.tolist())
    if present not in ({TRAIN, VAL}, {TRAIN, TEST}):
        return given
    [missing_split] = {VAL, TEST} - present
    ids = np.flatnonzero(given == TRAIN)
    training = rows.only(ids)
    draft = Draft(training, training.group_ids())

    # The given split's pairs stay seen, unless it has no unseen pair: then they go first.
    pairs = list(map(tuple, draft.pairs.tolist()))
    given_pairs = set(map(tuple, rows.labels[given != TRAIN].tolist()))
    needs_unseen = given_pairs.issubset(pairs)
    random = generator(settings)
    order = random.permutation(len(pairs)).tolist()
    order.sort(key=lambda pair: (pairs[pair] in given_pairs) != needs_unseen)

    share = settings.held_out_pairs / 2
    try:
        hold_out_pairs(draft, share, order, max(2, round(share * len(pairs))))
        hold_out_photos(draft, settings.held_out_photos / 2, random)
    except CannotSplit:
        return given  # `obstacles` then says which split is empty.
    splits = given.copy()
    splits[ids[draft.result() != TRAIN]] = missing_split
    return splits


def extend_split(
    rows: Rows,
    kept: NDArray[np.int64],
    given: NDArray[np.int64],
    trained: NDArray[np.bool_],
    settings: DataSettings,
) -> NDArray[np.int64]:
    """Return the split [N] of data that adds photos to an earlier run's.

    A new photo follows its group, or else takes its given split. Without one, it follows its pair
    if that is held out, and otherwise its split is drawn.

    Args:
        rows: The earlier photos and the new ones.
        kept: [N] the split that each row had in the earlier run, or `NEW`.
        given: [N] the split that the data gives each row, or `NEW`.
        trained: [N] whether an earlier run trained on the row's pair. It is never held out.
        settings: The seed, and the shares to hold out of the new photos.
    """
    group_of = rows.group_ids()
    _, pair_of = rows.pair_ids()
    splits = _fill(kept, _first_split(kept, group_of))
    splits = _fill(splits, given)
    pair_splits = _first_split(np.where(trained, TRAIN, splits), pair_of)
    follows_pair = (splits == NEW) & (pair_splits != TRAIN)
    splits = _fill(splits, _first_split(np.where(follows_pair, pair_splits, NEW), group_of))
    if not (splits == NEW).any():
        return splits

    is_unseen = _first_split(np.where(trained | (splits == NEW), TRAIN, splits), pair_of) != TRAIN
    required = not {VAL, TEST} <= set(splits[is_unseen].tolist())
    ids = np.flatnonzero((splits == TRAIN) | (splits == NEW))
    draft = Draft(rows.only(ids), np.unique(group_of[ids], return_inverse=True)[1])
    draft.fixed = set(draft.group_of[splits[ids] == TRAIN].tolist())
    seen = set(draft.pair_of[trained[ids]].tolist())
    random = generator(settings)
    order = [
        pair
        for pair in random.permutation(len(draft.pairs)).tolist()
        if pair not in seen and draft.fixed.isdisjoint(draft.groups_with[pair])
    ]
    target = round(settings.held_out_pairs * len(order))
    # The earlier photos may give val and test all that they need, so a failure here is no error.
    if target > 1 or required:
        with suppress(CannotSplit):
            hold_out_pairs(draft, settings.held_out_pairs, order, target, required=required)
    with suppress(CannotSplit):
        hold_out_photos(draft, settings.held_out_photos, random, required=required)
    splits[ids] = draft.result()
    return splits


def _fill(splits: NDArray[np.int64], others: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return `splits` [N], with `others` [N] where a row has none yet."""
    return np.where(splits == NEW, others, splits)


def _first_split(splits: NDArray[np.int64], ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return [N] the first of `splits` among the rows that share each row's id."""
    first = np.full(ids.max() + 1, NEW)
    np.minimum.at(first, ids, splits)
    return first[ids]


def draw_folds(rows: Rows, settings: DataSettings, count: int) -> list[NDArray[np.bool_]]:
    """Return up to `count` masks [N] of validation rows. Each fold holds out pairs of its own."""
    random = generator(settings)
    group_of = rows.group_ids()
    pairs, _ = rows.pair_ids()
    order = random.permutation(len(pairs)).tolist()
    share = min(settings.held_out_pairs, 1 / count)
    target = max(2, int(share * len(order)))
    folds: list[NDArray[np.bool_]] = []
    with suppress(CannotSplit):
        while len(folds) < count:
            draft = Draft(rows, group_of)
            hold_out_pairs(draft, share, order, target)
            hold_out_photos(draft, settings.held_out_photos, random)
            order = [pair for pair in order if draft.in_training[pair]]
            folds.append(draft.result() != TRAIN)
    return folds


def generator(settings: DataSettings) -> np.random.RandomState:
    """Return a RandomState, since NumPy promises never to change its stream."""
    return np.random.RandomState(np.random.MT19937(settings.split_seed))
