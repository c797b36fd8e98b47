"""The candidates of a world, in the order that lets one pass serve every threshold."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class World:
    pairs: Tensor
    """[C, 2] the seen pairs, then the unseen ones from the most feasible to the least."""
    seen_count: int
    ends: tuple[int, ...]
    """Rising. With the j-th strictest threshold, the first `ends[j]` pairs are the candidates."""
    thresholds: tuple[float, ...] = ()

    @property
    def seen(self) -> Tensor:
        return torch.arange(len(self.pairs)) < self.seen_count

    def positions(self, labels: Tensor) -> Tensor:
        """[N, 2] → [N] where each pair stands among the candidates."""
        shape = (torch.cat([self.pairs, labels]).amax(0) + 1).tolist()
        table = torch.full(shape, -1)
        table[self.pairs[:, 0], self.pairs[:, 1]] = torch.arange(len(self.pairs))
        return table[labels[:, 0], labels[:, 1]]


def world_of(
    seen: Tensor, wanted: Tensor, feasibility: Tensor | None = None, thresholds: int = 50
) -> World:
    """The `seen` [A, O] pairs and the `wanted` [A, O] ones, perhaps by `feasibility` [A, O]."""
    unseen, count = (wanted & ~seen).nonzero(), int(seen.sum())
    if feasibility is None or not len(unseen):
        return World(torch.cat([seen.nonzero(), unseen]), count, (count + len(unseen),))
    values, order = feasibility[wanted & ~seen].double().sort(descending=True, stable=True)
    cuts = torch.linspace(float(values[0]), float(values[-1]), thresholds, dtype=torch.float64)
    ends = count + torch.searchsorted(-values, -cuts, right=True)
    pairs = torch.cat([seen.nonzero(), unseen[order]])
    return World(pairs, count, tuple(ends.tolist()), tuple(cuts.tolist()))
