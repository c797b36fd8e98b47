"""Choosing the probability from which answers are accepted, so that enough of them are right."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

_CUTS, _RISK, _Z = 200, 0.1, 1.2816
"""`_Z` is the normal quantile of a one-sided bound that fails with the chance `_RISK`."""


@dataclass(frozen=True)
class Threshold:
    least: float
    """The least probability to accept. It is infinite where nothing can be."""
    confirmed: bool
    """Whether the held-out photos alone show that the precision is reached."""
    photos: int = 0
    """Unconfirmed, how many held-out answers have a probability of at least the precision."""
    right: int = 0


def fewest_photos(precision: float) -> int:
    """Return how many answers it takes to promise `precision`, even if every one is right."""
    return math.ceil(math.log(_RISK) / math.log(precision))


def choose_threshold(
    confidence: Tensor, right: Tensor, clusters: Tensor, precision: float
) -> Threshold:
    """Return the lowest cut above which Wilson's lower bound on the precision reaches it.

    If there is none, an answer's own probability must reach the precision, and the held-out
    answers that do must come within a standard error of it.

    Args:
        confidence: [N] the probability of each held-out photo's answer.
        right: [N] whether it was right.
        clusters: [N] an id, below N, that photos share if they tend to fail together.
        precision: From 0 to 1.
    """
    cuts = confidence.sort().values[:: len(confidence) // _CUTS + 1].unique()
    taken = (confidence >= cuts[:, None]).double()
    count = taken.sum(1)
    share = taken @ right.double() / count
    residuals = taken * (right.double() - share[:, None])
    variance = torch.zeros_like(taken).index_add_(1, clusters, residuals).square().sum(1) / count**2
    # As many independent photos as would give the variance that the clusters do.
    n = (share * (1 - share) / variance).nan_to_num(torch.inf).minimum(count)
    margin = _Z * (share * (1 - share) / n + _Z**2 / (4 * n**2)).sqrt()
    bound = (share + _Z**2 / (2 * n) - margin) / (1 + _Z**2 / n)
    if len(good := cuts[(bound >= precision) & (count >= fewest_photos(precision))]):
        return Threshold(float(good[0]), True)
    sure = right[confidence >= precision]
    photos, hits = len(sure), int(sure.sum())
    expected = photos * precision - math.sqrt(photos * precision * (1 - precision))
    plausible = photos >= fewest_photos(precision) and hits >= expected
    return Threshold(precision if plausible else math.inf, False, photos, hits)
