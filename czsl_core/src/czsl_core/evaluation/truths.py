"""Scoring of photos that have several true attributes."""

from dataclasses import replace

import torch
from torch import Tensor

from czsl_core.evaluation.world import World
from czsl_core.parts.evaluator import ScoreBatch
from czsl_core.parts.truths import in_other_column


def true_columns(world: World, labels: Tensor, others: Tensor) -> Tensor:
    """Return the candidates [N, 1 + K] of `labels` [N, 2] and their other attributes, or -1."""
    attributes = torch.cat([labels[:, :1], others], 1)
    pairs = torch.stack([attributes.clamp_min(0), labels[:, 1:].expand_as(attributes)], 2)
    return world.positions(pairs.flatten(0, 1)).view_as(attributes).where(attributes >= 0, -1)


def one_truth(batch: ScoreBatch, columns: Tensor | None) -> ScoreBatch:
    """Reduce a batch whose `truth` is [B, 1 + K] to one true pair per row.

    That is its best true pair, or its best unseen one if it has any. The other true pairs, and
    those of other attribute `columns` [A], are no rivals: their scores become -inf.
    """
    scores = batch.scores
    truths = batch.truth
    if columns is not None:
        attributes = batch.pairs[:, 0]
        foreign = in_other_column(columns, attributes[truths[:, 0]], attributes)
        scores = scores.masked_fill(foreign, -torch.inf)
    if truths.shape[1] == 1:
        return replace(batch, scores=scores, truth=truths[:, 0])
    filled = truths.where(truths >= 0, truths[:, :1])
    true_scores = scores.gather(1, filled)
    seen = batch.seen[filled]
    has_unseen = ~seen.all(1, keepdim=True)
    best = true_scores.masked_fill(seen & has_unseen, -torch.inf).argmax(1, keepdim=True)
    truth = filled.gather(1, best)
    scores = scores.scatter(1, filled, -torch.inf)
    scores.scatter_(1, truth, true_scores.gather(1, best))
    return replace(
        batch,
        scores=scores,
        truth=truth[:, 0],
        other_truths=truths.where(truths != truth, -1),
        other_scores=true_scores,
    )
