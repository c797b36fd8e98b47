"""Telling photos that are unlike the training photos, by their nearest neighbours among those."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

REFERENCES = 2048
"""The most training photos that a run keeps the features of."""
_NEIGHBOURS, _FAMILIAR = 5, 0.98


@dataclass(frozen=True)
class Familiarity:
    references: Tensor
    """[R, backbone.width] the global features of some training photos, at unit length."""
    limit: float = math.inf
    """The greatest distance of a familiar photo."""

    def distances(self, pooled: Tensor) -> Tensor:
        """Return the mean cosine distance [B] of global features to their nearest references."""
        cosines = F.normalize(pooled.float(), dim=1) @ self.references.T
        return 1 - cosines.topk(min(_NEIGHBOURS, len(self.references))).values.mean(1)


def familiar_limit(distances: Tensor) -> float:
    """Return the distance that 98% of new photos stay within, given held-out photos' [N]."""
    rank = math.ceil(_FAMILIAR * (len(distances) + 1))
    return float(torch.kthvalue(distances, min(rank, len(distances))).values)
