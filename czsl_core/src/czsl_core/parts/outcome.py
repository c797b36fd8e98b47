"""What is kept of each photo's scores: enough to rank its pair at any bias."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

FAR = 1e300
"""Stands for an infinite bias: beyond every finite flip, and short of the infinite ones."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """N photos in one world. A photo is right if its pair is in the top k; a tie counts against."""

    pairs: Tensor
    """[N, 2k + 1, 2] the k best seen rivals, the k best unseen rivals, and the true pair."""
    scores: Tensor
    """[N, 2k + 1] their scores in float64, without bias. -inf where there is no such candidate."""
    seen: Tensor
    """[N] whether the true pair is a training pair."""
    bias: float = 0.0
    """The bias chosen on validation data."""

    @property
    def top_k(self) -> int:
        return self.scores.shape[1] // 2

    @property
    def labels(self) -> Tensor:
        """[N, 2] the true pairs."""
        return self.pairs[:, -1]

    @cached_property
    def flips(self) -> Tensor:
        """[N] A seen photo is right at any bias below this, and an unseen one at any above."""
        k, seen = self.top_k, self.seen[:, None]
        seen_rivals, unseen_rivals, true = self.scores.split([k, k, 1], 1)
        own, other = seen_rivals.where(seen, unseen_rivals), unseen_rivals.where(seen, seen_rivals)
        room = k - (own >= true).sum(1, keepdim=True)
        lead = (true - other.gather(1, (room - 1).clamp_min(0))).where(room > 0, -torch.inf)
        return lead.where(seen, -lead)[:, 0]

    def right(self, bias: float | None = None) -> Tensor:
        """[N] whether each photo is right, by default at `self.bias`."""
        bias = max(-FAR, min(FAR, self.bias if bias is None else bias))
        return torch.where(self.seen, self.flips > bias, self.flips < bias)

    def predictions(self, bias: float | None = None) -> Tensor:
        """[N, k, 2] the best pairs, by default at `self.bias`. -1 where candidates run out."""
        bias = self.bias if bias is None else bias
        unseen = torch.arange(self.scores.shape[1]).expand_as(self.scores) >= self.top_k
        unseen[:, -1] = ~self.seen
        # An infinite bias would erase the order among the unseen pairs; this one is as decisive.
        reach = 2 * float(self.scores.nan_to_num(neginf=0).abs().max()) + 1
        biased = self.scores + unseen.double() * max(-reach, min(reach, bias))
        best, order = (t[:, : self.top_k] for t in biased.sort(stable=True, descending=True))
        pairs = self.pairs.gather(1, order[..., None].expand(-1, -1, 2))
        return pairs.masked_fill(best.isneginf()[..., None], -1)

    def biases(self) -> Tensor:
        """Return one bias between each two flips, one below them all and one above, rising."""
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
        weights = torch.ones_like(self.flips) if weights is None else weights
        shares = []
        # Negated, a seen photo too is right where the bias is above its flip.
        for members, sign in ((self.seen, -1), (~self.seen, 1)):
            flips, order = (sign * self.flips[members]).sort()
            below = torch.nn.functional.pad(weights[..., members][..., order].cumsum(-1), (1, 0))
            shares.append(below[..., torch.searchsorted(flips, sign * biases)] / below[..., -1:])
        return shares[0], shares[1]
