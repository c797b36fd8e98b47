"""Score terms of the form f(photo, attribute) + g(photo, object) + h(pair)."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from czsl_core.parts.layers import sum_rows
from czsl_core.parts.records import Candidates, Embeddings
from czsl_core.parts.score_term import ScoreTerm


@dataclass(frozen=True, kw_only=True)
class AdditiveScores:
    """The scores of B photos for C pairs, in factors that are smaller than [B, C].

    A photo's score for a pair is the sum of its scores for the attribute and for the object, plus
    the pair's own. Leave out a field that does not apply.
    """

    primitives: Tensor | None = None
    """[B, A + O] each photo's score for each attribute, and then for each object."""
    pairs: Tensor | None = None
    """[C] each candidate's score for any photo."""


class AdditiveScoreTerm(ScoreTerm):
    """A score term of the form f(photo, attribute) + g(photo, object) + h(pair).

    The model adds up all such terms before it expands them to [B, C], which saves time and memory
    in a large open world.
    """

    @abstractmethod
    def additive_scores(self, images: Embeddings, candidates: Candidates) -> AdditiveScores:
        """Return the scores of B photos by primitive, and of C candidates by pair."""

    def added_scores(self, images: Embeddings, candidates: Candidates) -> Tensor:
        photos = next(iter(images.present().values())).shape[0]
        zeros = torch.zeros(photos, len(candidates.pairs), device=candidates.pairs.device)
        return add_spread(zeros, [(1.0, self.additive_scores(images, candidates))], candidates)


def is_additive(term: ScoreTerm) -> bool:
    """Return whether a term's `added_scores` are just its `additive_scores`, spread."""
    return getattr(term.added_scores, "__func__", None) is AdditiveScoreTerm.added_scores


def add_spread(
    scores: Tensor, terms: Sequence[tuple[float, AdditiveScores]], candidates: Candidates
) -> Tensor:
    """Return `scores` [B, C] plus the weighted terms, with one new tensor of that size."""
    by_primitive = [w * each.primitives for w, each in terms if each.primitives is not None]
    by_pair = [w * each.pairs for w, each in terms if each.pairs is not None]
    if not by_primitive:
        if by_pair:
            return scores + sum(by_pair)
        return scores
    table = torch.stack(by_primitive).sum(0).T.contiguous()
    attributes, objects = candidates.pairs.unbind(1)
    rows = torch.stack([attributes, objects + len(candidates.labels["attribute"])], 1)
    spread = sum_rows(table, rows).T
    if by_pair:
        spread.add_(sum(by_pair))
    return spread.add_(scores)
