"""Each photo's true-pair score and best rival scores, which give its rank at any bias."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

FAR = 1e300
"""A stand-in for an infinite bias: beyond every finite value of `flips`, yet finite itself."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What an evaluation keeps of N photos' scores: enough to rank each true pair at any bias.

    The bias is a number that is added to the score of every unseen pair. A photo is right if its
    true pair is then among its k best, where k is `evaluation.top_k`. A tie counts as wrong.
    Only 2k + 1 candidates can decide that, and only those are kept. All tensors are on the CPU.

    Most evaluators need only `right()`, `predictions()` and `labels`.
    """

    pairs: Tensor
    """[N, 2k + 1, 2] the attribute and object ids of each photo's kept candidates: its k best
    wrong seen pairs, then its k best wrong unseen pairs, and last its true pair."""
    scores: Tensor
    """[N, 2k + 1] the scores of `pairs` in float64, without the bias. A place for which the world
    has no candidate holds -inf."""
    seen: Tensor
    """[N] whether each photo's true pair is one that the model was trained on."""
    bias: float = 0.0
    """The bias that was chosen on validation data. `right` and `predictions` default to it."""

    @property
    def top_k(self) -> int:
        """k: a photo is right if its true pair is among its k best."""
        return self.scores.shape[1] // 2

    @property
    def labels(self) -> Tensor:
        """[N, 2] the true pairs."""
        return self.pairs[:, -1]

    @cached_property
    def flips(self) -> Tensor:
        """[N] the bias at which each photo turns from right to wrong, or the other way.

        A photo of a seen pair is right below its value, and one of an unseen pair above it.
        """
        k = self.top_k
        seen = self.seen[:, None]
        seen_negatives, unseen_negatives, true = self.scores.split([k, k, 1], 1)
        # The bias changes the true pair's rank only against pairs on the other side.
        same_side = seen_negatives.where(seen, unseen_negatives)
        other_side = unseen_negatives.where(seen, seen_negatives)
        free_places = k - (same_side >= true).sum(1, keepdim=True)
        rival = other_side.gather(1, (free_places - 1).clamp_min(0))
        margin = (true - rival).where(free_places > 0, -torch.inf)
        return margin.where(seen, -margin)[:, 0]

    def right(self, bias: float | None = None) -> Tensor:
        """Return whether each photo is right [N] at `bias`, by default `self.bias`."""
        if bias is None:
            bias = self.bias
        bias = max(-FAR, min(FAR, bias))
        return torch.where(self.seen, self.flips > bias, self.flips < bias)

    def predictions(self, bias: float | None = None) -> Tensor:
        """Return the top pairs [N, k, 2] at `bias`, by default `self.bias`, padded with -1."""
        if bias is None:
            bias = self.bias
        unseen = torch.arange(self.scores.shape[1]).expand_as(self.scores) >= self.top_k
        unseen[:, -1] = ~self.seen
        # An infinite bias would erase the order among the unseen pairs; this one is as decisive.
        limit = 2 * float(self.scores.nan_to_num(neginf=0).abs().max()) + 1
        biased = self.scores + unseen.double() * max(-limit, min(limit, bias))
        ranked = biased.sort(stable=True, descending=True)
        best_scores = ranked.values[:, : self.top_k]
        best_places = ranked.indices[:, : self.top_k]
        pairs = self.pairs.gather(1, best_places[..., None].expand(-1, -1, 2))
        return pairs.masked_fill(best_scores.isneginf()[..., None], -1)

    def biases(self) -> Tensor:
        """Return ascending biases [K]: one between each two `flips`, and one beyond each end."""
        flips = self.flips[self.flips.isfinite()].unique()
        if not len(flips):
            return torch.zeros(1, dtype=torch.float64)
        step = flips.abs().max().clamp_min(1)
        return torch.cat([flips[:1] - step, (flips[1:] + flips[:-1]) / 2, flips[-1:] + step])

    def accuracies(self, biases: Tensor, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the seen and the unseen accuracy [..., K], as fractions.

        Args:
            biases: [K] in float64. `self.biases()` gives the whole seen–unseen curve.
            weights: [..., N] the weight of each photo.
        """
        if weights is None:
            weights = torch.ones_like(self.flips)
        seen = _share_below(-self.flips[self.seen], weights[..., self.seen], -biases)
        unseen = _share_below(self.flips[~self.seen], weights[..., ~self.seen], biases)
        return seen, unseen


def _share_below(values: Tensor, weights: Tensor, limits: Tensor) -> Tensor:
    """Return the share [..., K] of `weights` [..., N] whose `values` [N] are below each limit."""
    values, order = values.sort()
    totals = torch.nn.functional.pad(weights[..., order].cumsum(-1), (1, 0))
    return totals[..., torch.searchsorted(values, limits)] / totals[..., -1:]
