"""How plausible an unseen pair is, judged by word vectors and the seen pairs."""

import torch
import torch.nn.functional as F
from torch import Tensor

from czsl_core.parts.words import WordVectors


def feasibility(words: WordVectors, seen: Tensor) -> Tensor:
    """Return each pair's feasibility [A, O] in [-1, 1], from the mask of `seen` pairs [A, O].

    For (a, o): the mean of the highest cosine between o and another object seen with a, and the
    highest between a and another attribute seen with o. Each is -1 where there is none.
    """
    return (_nearest(words.objects, seen) + _nearest(words.attributes, seen.T).T) / 2


def _nearest(vectors: Tensor, seen: Tensor) -> Tensor:
    unit = F.normalize(vectors.double())
    nearest = torch.full(seen.shape, -1.0, dtype=torch.float64)
    for row, members in enumerate(seen):
        if len(others := members.nonzero()[:, 0]):
            cosines = (unit[others] @ unit.T).scatter_(1, others[:, None], -1.0)
            nearest[row] = cosines.amax(0)
    return nearest.float()
