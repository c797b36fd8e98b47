"""Feasibility scores from word vectors and the seen pairs."""

import torch
import torch.nn.functional as F
from torch import Tensor

from czsl_core import FeasibilityFilter


class NearestSeen(FeasibilityFilter):
    """Rates a pair in [-1, 1] by how near its words are to those of seen pairs.

    For (a, o): the mean of the highest cosine between o and another object seen with a, and the
    highest between a and another attribute seen with o. Each is -1 where there is none.
    """

    paper = "Mancini et al., Open World Compositional Zero-Shot Learning (CVPR 2021)"
    uses_words = True

    def feasibility(self) -> Tensor:
        words, seen = self.context.words, torch.zeros_like(self.context.counts, dtype=torch.bool)
        assert words is not None
        seen[tuple(self.context.seen_pairs.T)] = True
        return (_nearest(words.objects, seen) + _nearest(words.attributes, seen.T).T) / 2


def _nearest(vectors: Tensor, seen: Tensor) -> Tensor:
    unit = F.normalize(vectors.double())
    nearest = torch.full(seen.shape, -1.0, dtype=torch.float64)
    for row, members in enumerate(seen):
        others = members.nonzero()[:, 0]
        if len(others):
            cosines = (unit[others] @ unit.T).scatter_(1, others[:, None], -1.0)
            nearest[row] = cosines.amax(0)
    return nearest.float()
