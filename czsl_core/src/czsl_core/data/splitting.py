"""Random compositional splits: val and test each get pairs that training never shows."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from czsl_core.data.bundles import bundles
from czsl_core.errors import UserError
from czsl_core.parts.data_format import DataSettings

logger = logging.getLogger(__name__)

TRAIN, VAL, TEST, NEW = range(4)
_TIED = " Copies of a photo and those of one group stay together, which may prevent it."


class CannotSplit(UserError):
    """The error for data with too few pairs or photos for a compositional split."""


def draw_split(
    labels: NDArray[np.int64], ties: Sequence[Sequence[str]], settings: DataSettings
) -> NDArray[np.int64]:
    """Draw a split for photos with `labels` [N, 2], and return [N] indices into `SPLITS`.

    Each of `ties` has a value per photo. Photos with an equal, non-empty value stay in one split.
    """
    # RandomState, since NumPy promises never to change its stream.
    random = np.random.RandomState(np.random.MT19937(settings.split_seed))
    bundle_of = bundles(len(labels), ties)
    draft = _Draft(labels, bundle_of)
    order = random.permutation(len(draft.primitives)).tolist()
    wanted = max(2, round(settings.held_out_pairs * len(order)))
    if (found := _hold_out_pairs(draft, settings.held_out_pairs, order, wanted)) < wanted:
        logger.warning(
            f"Only {found:,} pairs are held out, not {wanted:,}: more would take an "
            "attribute, an object or too many photos out of training."
        )
    _hold_out_photos(draft, settings.held_out_photos, random)
    return np.array(draft.sides, dtype=np.int64)[bundle_of]


def complete_split(
    labels: NDArray[np.int64],
    ties: Sequence[Sequence[str]],
    given: NDArray[np.int64],
    settings: DataSettings,
) -> NDArray[np.int64]:
    """Return `given` [N]. If it has training and just one other split, draw the third from it."""
    if (present := set(given.tolist())) not in ({TRAIN, VAL}, {TRAIN, TEST}):
        return given
    [lacking], ids = {VAL, TEST} - present, np.flatnonzero(given == TRAIN)
    random = np.random.RandomState(np.random.MT19937(settings.split_seed))
    bundle_of = bundles(len(ids), [[each[i] for i in ids.tolist()] for each in ties])
    draft, pairs = _Draft(labels[ids], bundle_of), np.unique(labels[ids], axis=0).tolist()
    theirs = set(map(tuple, labels[given != TRAIN].tolist()))
    # The given split's pairs stay as they are, unless it needs an unseen one.
    spare = theirs.issubset(map(tuple, pairs))
    order = random.permutation(len(pairs)).tolist()
    order.sort(key=lambda pair: (tuple(pairs[pair]) in theirs) != spare)
    share = settings.held_out_pairs / 2
    try:
        _hold_out_pairs(draft, share, order, max(2, round(share * len(pairs))))
        _hold_out_photos(draft, settings.held_out_photos / 2, random)
    except CannotSplit:
        return given  # `obstacles` then says which split is empty.
    splits = given.copy()
    splits[ids[np.array(draft.sides)[bundle_of] != TRAIN]] = lacking
    return splits


def extend_split(
    labels: NDArray[np.int64],
    ties: Sequence[Sequence[str]],
    kept: NDArray[np.int64],
    own: NDArray[np.int64],
    settings: DataSettings,
) -> NDArray[np.int64]:
    """Return the split [N] in which photos have the side `kept`, and those that are `NEW` get one.

    A new photo follows one that it is tied to, or else takes its `own` side. Without one, it
    follows its pair if that is held out, and otherwise its side is drawn.
    """
    bundle_of = bundles(len(labels), ties)
    pair_of = np.unique(labels, axis=0, return_inverse=True)[1]

    def following(splits: NDArray[np.int64], leaders: NDArray[np.int64]) -> NDArray[np.int64]:
        first = np.full(leaders.max() + 1, NEW)
        np.minimum.at(first, leaders, splits)
        return first[leaders]

    splits = np.where(kept == NEW, following(kept, bundle_of), kept)
    splits = np.where(splits == NEW, own, splits)
    held_out = following(splits, pair_of)
    held_out = following(np.where((splits == NEW) & (held_out != TRAIN), held_out, NEW), bundle_of)
    splits = np.where(splits == NEW, held_out, splits)
    if not (splits == NEW).any():
        return splits
    ids = np.flatnonzero((splits == TRAIN) | (splits == NEW))
    bundle_of = np.unique(bundle_of[ids], return_inverse=True)[1]
    draft = _Draft(labels[ids], bundle_of)
    draft.fixed = set(bundle_of[splits[ids] == TRAIN].tolist())
    random = np.random.RandomState(np.random.MT19937(settings.split_seed))
    pairs = random.permutation(len(draft.primitives)).tolist()
    pairs = [pair for pair in pairs if draft.fixed.isdisjoint(draft.bundles_with[pair])]
    wanted = round(settings.held_out_pairs * len(pairs))
    if wanted > 1 or not {VAL, TEST} <= set(splits.tolist()):
        with suppress(CannotSplit):  # The earlier photos may give val and test all that they need.
            _hold_out_pairs(draft, settings.held_out_pairs, pairs, wanted)
    with suppress(CannotSplit):
        _hold_out_photos(draft, settings.held_out_photos, random)
    splits[ids] = np.array(draft.sides)[bundle_of]
    return splits


def draw_folds(
    labels: NDArray[np.int64], ties: Sequence[Sequence[str]], settings: DataSettings, count: int
) -> list[NDArray[np.bool_]]:
    """Return `count` masks [N] of validation photos. Each fold holds out pairs of its own."""
    random = np.random.RandomState(np.random.MT19937(settings.split_seed))
    bundle_of, share = bundles(len(labels), ties), min(settings.held_out_pairs, 1 / count)
    order = random.permutation(len(np.unique(labels, axis=0))).tolist()
    folds: list[NDArray[np.bool_]] = []
    wanted = max(2, int(share * len(order)))
    while len(folds) < count:
        draft = _Draft(labels, bundle_of)
        try:
            _hold_out_pairs(draft, share, order, wanted)
            _hold_out_photos(draft, settings.held_out_photos, random)
        except CannotSplit as error:
            advice = "Ask for fewer folds" if len(folds) > 1 else "Leave out --folds"
            raise CannotSplit(
                f"The {len(draft.primitives):,} pairs of training and validation are too few for "
                f"{count} folds. Each needs two pairs of its own to hold out, and spare photos of "
                f"the others. {advice}."
            ) from error
        order = [pair for pair in order if draft.in_training[pair]]
        folds.append(np.array(draft.sides)[bundle_of] != TRAIN)
    return folds


class _Draft:
    """A split under construction. Every bundle starts in training, and moves out whole."""

    def __init__(self, labels: NDArray[np.int64], bundle_of: NDArray[np.int64]) -> None:
        width = int(labels[:, 1].max()) + 1
        codes, pair_of = np.unique(labels[:, 0] * width + labels[:, 1], return_inverse=True)
        # Objects are numbered below zero, so that both kinds of primitive share one counter.
        self.primitives = [(code // width, -1 - code % width) for code in codes.tolist()]
        self.seen_with = Counter(each for both in self.primitives for each in both)
        self.in_training: list[int] = np.bincount(pair_of).tolist()
        self.photos = self.training_photos = len(labels)
        self.sides = [TRAIN] * (int(bundle_of.max()) + 1)
        self.fixed: set[int] = set()
        """The bundles that must stay in training."""
        self._pairs: list[int] = pair_of[np.argsort(bundle_of, kind="stable")].tolist()
        self._starts: list[int] = [0, *np.bincount(bundle_of).cumsum().tolist()]
        self.bundles_with: dict[int, list[int]] = defaultdict(list)
        for bundle in range(len(self.sides)):
            for pair in set(self.pairs_in(bundle)):
                self.bundles_with[pair].append(bundle)

    def pairs_in(self, bundle: int) -> list[int]:
        """Return the pair of each of a bundle's photos."""
        return self._pairs[self._starts[bundle] : self._starts[bundle + 1]]

    def size_of(self, bundle: int) -> int:
        return self._starts[bundle + 1] - self._starts[bundle]

    def load_of(self, bundles: Iterable[int]) -> Counter[int]:
        return Counter(pair for bundle in bundles for pair in self.pairs_in(bundle))

    def emptied_by(self, load: Counter[int]) -> list[int]:
        """Return the pairs that would become unseen if the photos counted in `load` moved out."""
        return [pair for pair, count in load.items() if count == self.in_training[pair]]

    def move(self, bundles: Iterable[int], side: int) -> None:
        for bundle in bundles:
            self.sides[bundle] = side
            for pair in self.pairs_in(bundle):
                self.training_photos -= 1
                self.in_training[pair] -= 1
                if not self.in_training[pair]:
                    self.seen_with.subtract(self.primitives[pair])


def _hold_out_pairs(draft: _Draft, share: float, order: Sequence[int], target: int) -> int:
    """Move up to `target` pairs out of training, tried in `order`, and return how many went."""
    total = len(draft.primitives)
    fewest_photos = draft.photos * (1 - share) / 2
    unseen = {TEST: 0, VAL: 0}
    # A primitive that is seen in one pair only cannot be told from its partner, so pairs that
    # leave it two go first.
    for partners in (2, 1):
        for pair in order:
            if sum(unseen.values()) >= target and all(unseen.values()):
                return sum(unseen.values())
            if not draft.in_training[pair]:
                continue
            side = min(unseen, key=unseen.__getitem__)
            if any(draft.sides[b] not in (TRAIN, side) for b in draft.bundles_with[pair]):
                continue
            bundles = [b for b in draft.bundles_with[pair] if draft.sides[b] == TRAIN]
            size = sum(draft.size_of(bundle) for bundle in bundles)
            if draft.training_photos - size < fewest_photos:
                continue
            emptied = draft.emptied_by(draft.load_of(bundles))
            sides = {draft.sides[b] for gone in emptied for b in draft.bundles_with[gone]}
            if sides - {TRAIN, side}:
                continue  # A pair that leaves with these photos would be unseen on both sides.
            lost = Counter(each for gone in emptied for each in draft.primitives[gone])
            if all(draft.seen_with[each] - count >= partners for each, count in lost.items()):
                draft.move(bundles, side)
                unseen[side] += len(emptied)
    if not all(unseen.values()):
        raise CannotSplit(
            f"Cannot split these {total:,} pairs: val and test each need a pair whose attribute "
            "and object both remain in training, in other pairs. Add photos of more combinations "
            "of the same attributes and objects." + _TIED * (len(draft.sides) < draft.photos)
        )
    return sum(unseen.values())


def _hold_out_photos(draft: _Draft, share: float, random: np.random.RandomState) -> None:
    """Move `share` of each seen pair's photos to val and test, to within one bundle."""
    rank = random.permutation(len(draft.primitives)).tolist()
    bundles = [b for b in random.permutation(len(draft.sides)).tolist() if draft.sides[b] == TRAIN]
    bundles = [bundle for bundle in bundles if bundle not in draft.fixed]
    bundles.sort(key=lambda bundle: rank[draft.pairs_in(bundle)[0]])
    held_out = {TEST: 0, VAL: 0}
    for bundle, side in enumerate(draft.sides):
        if side != TRAIN:  # Photos of seen pairs that were tied to a held-out pair's.
            held_out[side] += sum(draft.in_training[pair] > 0 for pair in draft.pairs_in(bundle))
    share -= (1 - share) * sum(held_out.values()) / draft.training_photos

    def hold_out(bundle: int) -> bool:
        if draft.sides[bundle] != TRAIN or draft.emptied_by(draft.load_of([bundle])):
            return False
        side = min(held_out, key=held_out.__getitem__)
        draft.move([bundle], side)
        held_out[side] += draft.size_of(bundle)
        return True

    owed = 0.0
    for bundle in bundles:
        size = draft.size_of(bundle)
        # What rare pairs cannot give is not made up by the next one.
        owed = min(owed + share * size, 2 * size)
        if owed >= size / 2 and hold_out(bundle):
            owed -= size
    for bundle in bundles:
        if all(held_out.values()):
            return
        hold_out(bundle)
    if not all(held_out.values()):
        raise CannotSplit(
            "Cannot split the data: val and test each need a photo of a training pair, and no "
            "pair has one to spare. Add more photos of each pair."
            + _TIED
            * (len(draft.sides) < draft.photos)
        )
