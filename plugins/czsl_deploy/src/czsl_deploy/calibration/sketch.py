"""Score sketches: a few hundred scores per photo, enough for any temperature and bias."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from czsl_core import Context, Evaluator, Outcome, ScoreBatch
from czsl_deploy.calibration.familiarity import Familiarity

_BEST = 128
"""K: how many of the best scores are kept, of the seen pairs and of the unseen ones."""
_SAMPLE = 64
"""S: how many of the other scores are drawn."""


@dataclass(frozen=True, kw_only=True)
class Sketch:
    """The open-world scores of N rows, in brief. A photo has a row for each attribute column."""

    scores: Tensor
    """[N, 2, K + S] of the seen pairs, and then of the unseen ones."""
    pairs: Tensor
    """[N, 2, K + S, 2] the attribute and object id of each score."""
    stride: Tensor
    """[N, 2] the log of how many scores each drawn one stands for."""
    truths: Tensor
    """[N, T, 2] the row's true pairs, with -1 for a label that the run lacks."""
    seen: Tensor
    """[N] whether its true pair is a training pair."""
    column: Tensor
    """[N] the attribute column that was asked for."""
    group: Tensor
    """[N] a number that a photo shares with its copies and its group."""
    distance: Tensor | None = None
    """[N] from the training photos, as `Familiarity` measures it."""
    pooled: Tensor | None = None
    """[N, backbone.width] the global feature, if the backbone has a text tower."""

    def __len__(self) -> int:
        return len(self.seen)

    def __getitem__(self, rows: Tensor | slice) -> "Sketch":
        present = {name: each for name, each in vars(self).items() if each is not None}
        return Sketch(**{name: each[rows] for name, each in present.items()})

    def at_most(self, count: int) -> "Sketch":
        """Return up to `count` evenly spaced rows."""
        return self[:: math.ceil(len(self) / count)]

    @classmethod
    def concatenate(cls, sketches: Sequence["Sketch"]) -> "Sketch":
        """Join the sketches of several models, without their `distance` and `pooled`."""
        most = max(sketch.truths.shape[1] for sketch in sketches)
        padded = [
            replace(sketch, truths=sketch.truths[:, torch.arange(most) % sketch.truths.shape[1]])
            for sketch in sketches
        ]
        names = "scores", "pairs", "stride", "truths", "seen", "column", "group"
        return cls(**{name: torch.cat([getattr(each, name) for each in padded]) for name in names})

    def probabilities(
        self, temperatures: Sequence[float], biases: Sequence[float]
    ) -> "SketchedProbabilities":
        """Return the kept pairs' probabilities, at each column's temperature and bias."""
        scores = self.scores.clone()
        scores[:, 1] += torch.tensor(biases)[self.column, None]
        logits = scores / torch.tensor(temperatures)[self.column, None, None]
        logits[..., _BEST:] += self.stride[..., None]
        return SketchedProbabilities(
            values=logits.flatten(1).softmax(1),
            pairs=self.pairs.flatten(1, 2).long(),
            best=scores.flatten(1).argmax(1),
        )


@dataclass(frozen=True)
class SketchedProbabilities:
    """The probabilities of the M pairs that a sketch keeps for each of N rows."""

    values: Tensor
    """[N, M] a drawn pair's includes those that it stands for."""
    pairs: Tensor
    """[N, M, 2]"""
    best: Tensor
    """[N] the place of the pair with the best score."""

    @property
    def best_pair(self) -> Tensor:
        """[N, 2] its ids."""
        return self.pairs[torch.arange(len(self.best)), self.best]

    @property
    def best_value(self) -> Tensor:
        """[N] its probability."""
        return self.values[torch.arange(len(self.best)), self.best]

    def of_attributes(self, count: int) -> Tensor:
        """Return the probabilities [N, A] of so many attributes."""
        return sum_by_label(self.values, self.pairs[..., 0], count)

    def of_objects(self, count: int) -> Tensor:
        """Return the probabilities [N, O] of so many objects."""
        return sum_by_label(self.values, self.pairs[..., 1], count)


def sum_by_label(probabilities: Tensor, ids: Tensor, count: int) -> Tensor:
    """Sum pairs' probabilities [B, C] by their attribute or object `ids` [C] or [B, C]."""
    totals = probabilities.new_zeros(len(probabilities), count)
    return totals.scatter_add_(1, ids.expand_as(probabilities), probabilities).clamp_max(1)


class ScoreSketch(Evaluator):
    """Keeps the tensors of a `Sketch` that come from the model."""

    worlds = ("open",)

    def __init__(self, context: Context, familiarity: Familiarity | None = None) -> None:
        super().__init__(Evaluator.Options(), context)
        self.familiarity = familiarity

    def observe(self, batch: ScoreBatch) -> dict[str, Tensor]:
        scores, truths = _with_all_truths(batch)
        first_unseen = int(batch.seen.sum())  # A world has its seen pairs first.
        seen_scores, seen_places, seen_stride = _keep(scores[:, :first_unseen], 0)
        unseen_scores, unseen_places, unseen_stride = _keep(scores[:, first_unseen:], first_unseen)
        rows = {
            "scores": torch.stack([seen_scores, unseen_scores], 1),
            "pairs": batch.pairs.int()[torch.stack([seen_places, unseen_places], 1)],
            "stride": torch.stack([seen_stride, unseen_stride], 1),
            "truths": batch.pairs[truths],
            "seen": batch.seen[batch.truth],
        }
        if self.familiarity:
            rows["distance"] = self.familiarity.distances(batch.embeddings)
            if self.context.backbone.text is not None:
                rows["pooled"] = batch.embeddings.extras["pooled"].half()
        return rows

    def summarize(self, outcome: Outcome, rows: Mapping[str, Tensor]) -> dict[str, Any]:
        return {}


def _with_all_truths(batch: ScoreBatch) -> tuple[Tensor, Tensor]:
    """Return the scores [B, C] with all true pairs put back, and those pairs' places [B, T]."""
    truth = batch.truth[:, None]
    if batch.other_truths is None or batch.other_scores is None:
        return batch.scores, truth
    is_other = batch.other_truths >= 0
    true_scores = batch.other_scores.where(is_other, batch.scores.gather(1, truth))
    truths = batch.other_truths.where(is_other, truth)
    return batch.scores.scatter(1, truths, true_scores), truths


def _keep(scores: Tensor, first: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the kept scores and their candidates [B, K + S], padded with -inf, and the stride."""
    count = scores.shape[1]
    values, places = scores.topk(min(count, _BEST + _SAMPLE))
    stride = scores.new_zeros(len(scores))
    if count > _BEST + _SAMPLE:
        drawn = torch.randint(count, (_SAMPLE,), generator=torch.Generator().manual_seed(0))
        places[:, _BEST:] = drawn.to(scores.device)
        sample = scores.gather(1, places[:, _BEST:])
        is_among_best = sample >= values[:, _BEST - 1, None]
        values[:, _BEST:] = sample.masked_fill(is_among_best, -torch.inf)
        stride += math.log(count / _SAMPLE)
    room = (0, _BEST + _SAMPLE - values.shape[1])
    return F.pad(values, room, value=-torch.inf), F.pad(places + first, room), stride
