"""Random compositional splits: val and test each get pairs that training never shows."""

import logging
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from czsl_core import DataSettings
from czsl_data.splits.draft import (
    NEW,
    TEST,
    TRAIN,
    VAL,
    CannotSplit,
    Draft,
    Rows,
    hold_out_pairs,
    hold_out_photos,
)

logger = logging.getLogger(__name__)


def draw_split(rows: Rows, settings: DataSettings) -> NDArray[np.int64]:
    """Draw a split, and return [N] indices into `SPLITS`."""
    random, draft = generator(settings), Draft(rows, rows.bundles(), True)
    order = random.permutation(len(draft.primitives)).tolist()
    wanted = max(2, round(settings.held_out_pairs * len(order)))
    if (found := hold_out_pairs(draft, settings.held_out_pairs, order, wanted)) < wanted:
        asked = settings.held_out_pairs != DataSettings().held_out_pairs
        logger.log(
            logging.WARNING if asked else logging.INFO,
            f"Only {found:,} pairs are held out, not {wanted:,}: more would take too many photos "
            "of an attribute or an object out of training.",
        )
    hold_out_photos(draft, settings.held_out_photos, random)
    return draft.result()


def complete_split(
    rows: Rows, given: NDArray[np.int64], settings: DataSettings
) -> NDArray[np.int64]:
    """Return `given` [N]. If it has training and just one other split, draw the third from it."""
    if (present := set(given.tolist())) not in ({TRAIN, VAL}, {TRAIN, TEST}):
        return given
    [lacking], ids = {VAL, TEST} - present, np.flatnonzero(given == TRAIN)
    random, training = generator(settings), rows.only(ids)
    draft = Draft(training, training.bundles(), True)
    pairs = np.unique(training.labels, axis=0).tolist()
    theirs = set(map(tuple, rows.labels[given != TRAIN].tolist()))
    # The given split's pairs stay as they are, unless it needs an unseen one.
    spare = theirs.issubset(map(tuple, pairs))
    order = random.permutation(len(pairs)).tolist()
    order.sort(key=lambda pair: (tuple(pairs[pair]) in theirs) != spare)
    share = settings.held_out_pairs / 2
    try:
        hold_out_pairs(draft, share, order, max(2, round(share * len(pairs))))
        hold_out_photos(draft, settings.held_out_photos / 2, random)
    except CannotSplit:
        return given  # `obstacles` then says which split is empty.
    splits = given.copy()
    splits[ids[draft.result() != TRAIN]] = lacking
    return splits


def extend_split(
    rows: Rows,
    kept: NDArray[np.int64],
    own: NDArray[np.int64],
    trained: NDArray[np.bool_],
    settings: DataSettings,
) -> NDArray[np.int64]:
    """Return the split [N] in which rows have the side `kept`, and those that are `NEW` get one.

    A new photo follows one that it is tied to, or else takes its `own` side. Without one, it
    follows its pair if that is held out, and otherwise its side is drawn. A pair that an earlier
    run `trained` on is never held out.
    """
    bundle_of = rows.bundles()
    pair_of = np.unique(rows.labels, axis=0, return_inverse=True)[1].ravel()

    def following(splits: NDArray[np.int64], leaders: NDArray[np.int64]) -> NDArray[np.int64]:
        first = np.full(leaders.max() + 1, NEW)
        np.minimum.at(first, leaders, splits)
        return first[leaders]

    splits = np.where(kept == NEW, following(kept, bundle_of), kept)
    splits = np.where(splits == NEW, own, splits)
    held_out = following(np.where(trained, TRAIN, splits), pair_of)
    held_out = following(np.where((splits == NEW) & (held_out != TRAIN), held_out, NEW), bundle_of)
    splits = np.where(splits == NEW, held_out, splits)
    if not (splits == NEW).any():
        return splits
    ids = np.flatnonzero((splits == TRAIN) | (splits == NEW))
    bundle_of = np.unique(bundle_of[ids], return_inverse=True)[1]
    draft, random = Draft(rows.only(ids), bundle_of, True), generator(settings)
    draft.fixed = set(bundle_of[splits[ids] == TRAIN].tolist())
    seen = set(draft.pair_of[trained[ids]].tolist())
    pairs = [
        pair for pair in random.permutation(len(draft.primitives)).tolist() if pair not in seen
    ]
    pairs = [pair for pair in pairs if draft.fixed.isdisjoint(draft.bundles_with[pair])]
    wanted = round(settings.held_out_pairs * len(pairs))
    is_unseen = following(np.where(trained | (splits == NEW), TRAIN, splits), pair_of) != TRAIN
    needed = not {VAL, TEST} <= set((splits[is_unseen] if draft.guarded else splits).tolist())
    if wanted > 1 or needed:
        with suppress(CannotSplit):  # The earlier photos may give val and test all that they need.
            hold_out_pairs(draft, settings.held_out_pairs, pairs, wanted, needed)
    with suppress(CannotSplit):
        hold_out_photos(draft, settings.held_out_photos, random, needed)
    splits[ids] = draft.result()
    return splits


def draw_folds(rows: Rows, settings: DataSettings, count: int) -> list[NDArray[np.bool_]]:
    """Return up to `count` masks [N] of validation rows. Each fold holds out pairs of its own."""
    random, bundle_of = generator(settings), rows.bundles()
    order = random.permutation(len(np.unique(rows.labels, axis=0))).tolist()
    share, folds = min(settings.held_out_pairs, 1 / count), list[NDArray[np.bool_]]()
    wanted = max(2, int(share * len(order)))
    with suppress(CannotSplit):
        while len(folds) < count:
            draft = Draft(rows, bundle_of, True)
            hold_out_pairs(draft, share, order, wanted)
            hold_out_photos(draft, settings.held_out_photos, random)
            order = [pair for pair in order if draft.in_training[pair]]
            folds.append(draft.result() != TRAIN)
    return folds


def generator(settings: DataSettings) -> np.random.RandomState:
    """Return a RandomState, since NumPy promises never to change its stream."""
    return np.random.RandomState(np.random.MT19937(settings.split_seed))
