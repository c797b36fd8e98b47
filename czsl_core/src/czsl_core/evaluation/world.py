"""The candidate pairs of a world, ordered so that one pass serves every feasibility threshold."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class World:
    pairs: Tensor
    """[C, 2] the seen pairs, then the unseen ones from the most feasible to the least."""
    seen_count: int
    ends: tuple[int, ...]
    """The number of candidates, a prefix of `pairs`, at each threshold from the strictest on."""
    thresholds: tuple[float, ...] = ()

    @property
    def seen(self) -> Tensor:
        return torch.arange(len(self.pairs)) < self.seen_count

    def positions(self, labels: Tensor) -> Tensor:
        """Return the index [N] of each label [N, 2] among the candidates."""
        shape = (torch.cat([self.pairs, labels]).amax(0) + 1).tolist()
        table = torch.full(shape, -1)
        table[self.pairs[:, 0], self.pairs[:, 1]] = torch.arange(len(self.pairs))
        return table[labels[:, 0], labels[:, 1]]


def world_of(
    seen: Tensor,
    candidates: Tensor,
    feasibility: Tensor | None = None,
    thresholds: int = 50,
    fixed: float | None = None,
) -> World:
    """Return the world that has the seen pairs and the `candidates`.

    Args:
        seen: [A, O] true at the training pairs.
        candidates: [A, O] true at the further pairs to rank.
        feasibility: [A, O] ratings by which to sort the unseen pairs.
        thresholds: How many thresholds to space evenly between the highest and lowest rating.
        fixed: One threshold to use in their place, followed by one that keeps every pair.
    """
    unseen = (candidates & ~seen).nonzero()
    count = int(seen.sum())
    if feasibility is None or not len(unseen):
        return World(torch.cat([seen.nonzero(), unseen]), count, (count + len(unseen),))
    values, order = feasibility[candidates & ~seen].double().sort(descending=True, stable=True)
    cuts = torch.linspace(float(values[0]), float(values[-1]), thresholds, dtype=torch.float64)
    if fixed is not None:
        cuts = cuts.new_tensor([fixed, -torch.inf])
    ends = count + torch.searchsorted(-values, -cuts, right=True)
    pairs = torch.cat([seen.nonzero(), unseen[order]])
    return World(pairs, count, tuple(ends.tolist()), tuple(cuts.tolist()))
