"""Pieces of scorers."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from czsl_core import PAIR_PATHS, Candidates, Embeddings, Scorer

_AT_ONCE = 16384
"""How many photos × labels go through a scorer's network at once, where no gradient is needed."""


def dots(queries: Tensor, labels: Tensor) -> Tensor:
    """Return the dot products [B, C] of queries [B, W] with labels [C, W] or [B, C, W]."""
    return queries @ labels.T if labels.dim() == 2 else torch.einsum("bw,bcw->bc", queries, labels)


def cosines(queries: Tensor, labels: Tensor) -> Tensor:
    return dots(F.normalize(queries, dim=-1), F.normalize(labels, dim=-1))


def in_chunks(compare: Callable[[Tensor], Tensor], labels: Tensor, photos: int) -> Tensor:
    """Return `compare(labels)` [B, C]. Without gradients, it takes a few labels at a time."""
    if torch.is_grad_enabled():
        return compare(labels)
    return torch.cat([compare(each) for each in labels.split(max(_AT_ONCE // photos, 1), -2)], 1)


def product_score(
    scorer: Scorer,
    images: Embeddings,
    candidates: Candidates,
    rescale: Callable[[str, Tensor], Tensor] | None = None,
) -> Tensor:
    """Return Σ over pair paths of w·P(a, o), plus w_a·P(a) · w_o·P(o), as scores [B, C].

    A path with no score weight is left out.

    Args:
        scorer: Compares the photos with the labels on each path.
        images: The embeddings of B photos.
        candidates: The C pairs to score.
        rescale: P, which takes a path's name and its similarities. By default, it gives a pair's
            logit, and a primitive's probability.
    """
    paths = scorer.context.paths

    def logit_or_probability(path: str, similarities: Tensor) -> Tensor:
        logits = similarities / paths[path].temperature
        return logits if path in PAIR_PATHS else logits.softmax(1)

    rescale = rescale or logit_or_probability
    terms = []
    factors = []
    for path, weights in paths.items():
        if not weights.score:
            continue
        similarities = scorer.compare(path, images, candidates.labels[path])
        scores = scorer.spread(path, weights.score * rescale(path, similarities), candidates)
        if path in PAIR_PATHS:
            terms.append(scores)
        else:
            factors.append(scores)
    if len(factors) == 2:
        terms.append(factors[0] * factors[1])
    else:
        terms += factors
    return sum(terms[1:], terms[0])
