"""Out-of-distribution detection by nearest-neighbour distance."""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from czsl_core import Embeddings

_NEIGHBOURS = 5
_LEAST_SPREAD = 1e-4
"""Copies of one photo have no spread, and a distance is divided by it."""
_MOST_FAMILIAR = 0.98
"""The greatest share of held-out photos that the limit lets through."""
_NEW_OBJECTS = 0.25
"""The share of a new object's photos that it aims to let through."""


def appearance(embeddings: Embeddings) -> Tensor:
    """Return the features [B, D] that photos are compared by, starting with the global one."""
    features = [F.normalize(embeddings.extras["pooled"].float(), dim=1)]
    if "appearance" in embeddings.extras:
        features.append(embeddings.extras["appearance"].float().flatten(1))
    return torch.cat(features, 1)


@dataclass(frozen=True)
class Familiarity:
    """Some training photos, called references, and how far from them a familiar photo may be.

    A photo's distance is the mean cosine distance to its nearest references, divided by the square
    root of their mean spread. So a photo has to be closer to watches, which all look alike, than to
    handbags. Dividing by the spread itself, or by nothing, lets more unknown objects through.
    """

    references: Tensor
    """[R, D] their `appearance`, at unit length."""
    spreads: Tensor
    """[R] each one's mean cosine distance to its nearest references of other groups."""
    limit: float = math.inf
    """The greatest distance of a familiar photo."""

    @classmethod
    def of(cls, references: Tensor, groups: Tensor) -> "Familiarity":
        """Measure the spreads of references [R, D] that are in these groups [R]."""
        unscaled = cls(references, references.new_ones(len(references)))
        spreads = unscaled.left_out_distances(groups).clamp_min(_LEAST_SPREAD)
        return replace(unscaled, spreads=spreads)

    def distances(self, embeddings: Embeddings) -> Tensor:
        """Return the photos' distances [B]."""
        # Up to format 3, the references were global features alone.
        features = appearance(embeddings)[:, : self.references.shape[1]]
        return self._distances(F.normalize(features, dim=1) @ self.references.T)

    def left_out_distances(self, *keys: Tensor) -> Tensor:
        """Return each reference's distance [R] from those that share none of its `keys` [R]."""
        cosines = self.references @ self.references.T
        for key in keys:
            is_shared = key[:, None] == key
            cosines.masked_fill_(is_shared.to(cosines.device), -1)
        return self._distances(cosines)

    def _distances(self, cosines: Tensor) -> Tensor:
        nearest = cosines.topk(min(_NEIGHBOURS, len(self.references)))
        return (1 - nearest.values.mean(1)) / self.spreads[nearest.indices].mean(1).sqrt()


def familiar_limit(held_out: Tensor, new_objects: Tensor, least_share: float) -> float:
    """Return the limit that stops most photos of new objects, as far as held-out photos allow.

    Args:
        held_out: [N] the distances of photos that are to be familiar.
        new_objects: [M] those of photos whose object is not among the references.
        least_share: The share of `held_out` that must stay within the limit.
    """
    lowest = _conformal_quantile(held_out, least_share)
    highest = _conformal_quantile(held_out, _MOST_FAMILIAR)
    wanted = float(new_objects.quantile(_NEW_OBJECTS))
    return min(max(wanted, lowest), highest)


def _conformal_quantile(distances: Tensor, share: float) -> float:
    """Return the distance that a new photo stays within, with at least the probability `share`."""
    rank = min(math.ceil(share * (len(distances) + 1)), len(distances))
    return float(distances.kthvalue(rank).values)
