"""Out-of-distribution detection by nearest-neighbour distance."""

import math
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

_NEIGHBOURS = 5
_FAMILIAR = 0.95, 0.98
"""The least and the greatest share of held-out photos that the limit lets through."""
_NEW_OBJECTS = 0.25
"""The share of a new object's photos that it aims to let through."""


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


def left_out_distances(references: Tensor, objects: Tensor) -> Tensor:
    """Return the distances [R] that references would have if their object [R] were a new one."""
    cosines = (references @ references.T).masked_fill(objects[:, None] == objects, -1)
    return 1 - cosines.topk(min(_NEIGHBOURS, len(references))).values.mean(1)


def familiar_limit(held_out: Tensor, left_out: Tensor) -> float:
    """Return the limit that stops most `left_out` distances, as far as `held_out` ones allow."""
    lowest, highest = (_conformal_quantile(held_out, share) for share in _FAMILIAR)
    wanted = float(left_out.quantile(_NEW_OBJECTS))
    return min(max(wanted, lowest), highest)


def _conformal_quantile(distances: Tensor, share: float) -> float:
    """Return the distance that a new photo stays within, with at least the probability `share`."""
    rank = min(math.ceil(share * (len(distances) + 1)), len(distances))
    return float(distances.kthvalue(rank).values)
