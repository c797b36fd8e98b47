"""Acceptance thresholds that reach a target precision.

This file imports only numpy, since `czsl export` copies it into the program that it writes.
"""

import math

import numpy as np

from czsl_deploy.calibration.held_out import HeldOutAnswers
from czsl_deploy.decision import Thresholds

TARGETS = ("pair", "attribute", "object")
ANY_LABEL = -2
_CUTS = 100
_Z = 0.8416
"""The normal quantile of a one-sided 80% bound. Each label must pass it on its own."""
_RISK = 0.1
"""The greatest chance that a label below the precision gets its fewest answers all right."""
_UNMET_PAIRS = 0.5
"""How much of one more true pair, all wrong, a bound supposes where the evidence lacks pairs."""


def fewest_photos(precision: float) -> int:
    """Return how many answers it takes to promise `precision`, even if every one is right."""
    return math.ceil(math.log(_RISK) / math.log(precision))


def choose_thresholds(
    answers_: HeldOutAnswers, precision: float, attributes: int, objects: int
) -> Thresholds:
    """Return a threshold for each predicted label, and one for the pairs of accepted labels."""
    held_out = answers_.arrays()
    confidence, right, labels = (held_out[key] for key in ("confidence", "right", "labels"))
    is_first, photos = held_out["columns"] == 0, held_out["weights"].astype(float)
    pairs = np.unique(
        np.stack([held_out["clusters"], held_out["columns"]]), axis=1, return_inverse=True
    )[1].ravel()
    # A pair of n photos weighs √n, since the next batch will have other pairs in other shares.
    weights = photos / np.sqrt(np.bincount(pairs, photos)[pairs])

    def threshold(target: int, rows: np.ndarray) -> float:
        answers = (
            confidence[rows, target],
            right[rows, target],
            pairs[rows],
            weights[rows],
            photos[rows],
        )
        # An attribute that is known on few objects may stand for the look of those.
        unmet = 1, 1 - len(np.unique(pairs[rows & right[:, 1]])) / objects, 0
        cut = choose_threshold(*answers, precision, _UNMET_PAIRS * max(unmet[target], 0))
        # Unsure answers may ride on sure ones here, but not in a batch of harder photos. For the
        # object, that is also the best guard against one that the run lacks.
        return max(cut, precision if TARGETS[target] == "object" else 2 * precision - 1)

    def by_label(side: int, count: int, rows: np.ndarray) -> np.ndarray:
        if (labels == ANY_LABEL).any():
            return np.full(count, max(threshold(1 + side, rows), precision))
        return np.array([threshold(1 + side, rows & (labels[:, side] == i)) for i in range(count)])

    own = Thresholds(0, by_label(0, attributes, is_first | True), by_label(1, objects, is_first))
    both = (
        (confidence[:, 1] >= own.attributes[labels[:, 0].clip(0)])
        & (confidence[:, 2] >= own.objects[labels[:, 1].clip(0)])
        & is_first
        & (labels != -1).all(1)
    )
    return Thresholds(threshold(0, both), own.attributes, own.objects)


def choose_threshold(
    confidence: np.ndarray,
    right: np.ndarray,
    pairs: np.ndarray,
    weights: np.ndarray,
    photos: np.ndarray,
    precision: float,
    unmet_pairs: float = 0,
) -> float:
    """Return the lowest cut above which Wilson's lower bound on the precision reaches it, or inf.

    Args:
        confidence: [N] each answer's probability.
        right: [N] whether it was right.
        pairs: [N] a number for its true pair. The variance is that between pairs.
        weights: [N] its weight in the precision.
        photos: [N] how much of an independent photo it is.
        precision: From 0 to 1.
        unmet_pairs: How many more pairs, of the usual weight, to count as wrong.
    """
    if photos.sum() < fewest_photos(precision):
        return math.inf
    cuts = np.unique(np.sort(confidence)[:: len(confidence) // _CUTS + 1])
    taken, ids = confidence >= cuts[:, None], np.unique(pairs, return_inverse=True)[1]
    sizes, hits = (
        np.array([np.bincount(ids, row * w) for row in taken]) for w in (weights, weights * right)
    )
    total, count = sizes.sum(1), taken @ photos
    share = (hits.sum(1) / total).clip(0, 1)
    variance = np.square(hits - share[:, None] * sizes).sum(1) / total**2
    # As many independent photos as would give the variance that the pairs do.
    n = np.divide(share * (1 - share), variance, count.copy(), where=variance > 1e-12).clip(
        max=count
    )
    margin = _Z * np.sqrt(share * (1 - share) / n + _Z**2 / (4 * n**2))
    bound = (share + _Z**2 / (2 * n) - margin) / (1 + _Z**2 / n)
    bound /= 1 + unmet_pairs * np.square(sizes).sum(1) / total**2
    good = cuts[(bound >= precision) & (count >= fewest_photos(precision))]
    return float(good[0]) if len(good) else math.inf
