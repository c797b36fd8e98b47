"""Additive logits with a prior over pairs, so that a missing pair is no evidence against it."""

import math

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_core import (
    AdditiveScores,
    AdditiveScoreTerm,
    Candidates,
    Context,
    Embeddings,
    Loss,
    PartialSamples,
    Step,
)


class PairPrior(nn.Module):
    """Turns attribute logits [B, A] and object logits [B, O] into logits of pairs.

    logit(a, o) = f(a) + g(o) + log n(a, o)

    n is a pair's number of training photos. For a pair that has none it is n(a)·n(o) / N, the
    number to expect if attributes and objects were independent.
    """

    def __init__(self, context: Context) -> None:
        super().__init__()
        counts = context.counts.float()
        expected = (counts.sum(1, keepdim=True) + 0.5) * (counts.sum(0) + 0.5) / counts.sum()
        self.log_counts = nn.Buffer(counts.where(counts > 0, expected).log(), persistent=False)
        self.seen_pairs = nn.Buffer(context.seen_pairs.clone(), persistent=False)

    def forward(self, attributes: Tensor, objects: Tensor, pairs: Tensor) -> Tensor:
        """Return the logits [B, C] of the pairs [C, 2]."""
        first, second = pairs.unbind(1)
        logits = attributes.index_select(1, first) + objects.index_select(1, second)
        return logits + self.log_counts[first, second]

    def loss(self, attributes: Tensor, objects: Tensor, step: Step) -> Tensor:
        """Return the cross-entropy [B] over the seen pairs."""
        logits = self(attributes.float(), objects.float(), self.seen_pairs)
        excluded = step.excluded("direct")
        if excluded is not None:
            logits = logits.masked_fill(excluded, -math.inf)
        return F.cross_entropy(logits, step.targets("direct"), reduction="none")

    def partial_loss(self, attributes: Tensor, objects: Tensor, samples: PartialSamples) -> Tensor:
        """Return -log Σ p(pair) [V], summed over the seen pairs that have a sample's label."""
        logits = self(attributes.float(), objects.float(), self.seen_pairs)
        return samples.cross_entropy("direct", logits)


class JointSoftmax(Loss, AdditiveScoreTerm):
    """Cross-entropy [B] over the seen pairs, of the attribute's logit + the object's + log n(a, o).

    Two separate softmaxes teach the attribute's classifier which objects an attribute was seen
    with, which is wrong for every unseen pair. Here unseen pairs are outside the softmax, and the
    counts n explain the rest of that. The score then gains log n(a, o), as `PairPrior` has it.
    """

    paper = "Mahajan et al., Compositional Risk Minimization"
    reads = ("attribute", "object")

    class Options(Loss.Options):
        prior: float = Field(
            1.0,
            ge=0,
            description="The weight of log n(a, o) in the score, on the scale of the logits. At 1, "
            "pairs are expected as often as in training, and at 0 all equally often.",
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.prior = PairPrior(context)
        self.added_score_weight = options.prior * context.paths["attribute"].temperature

    def forward(self, step: Step) -> dict[str, Tensor]:
        attributes, objects = self._logits(step, step.embeddings)
        return {"joint-softmax": self.prior.loss(attributes, objects, step)}

    def partial(self, step: Step, samples: PartialSamples) -> dict[str, Tensor]:
        attributes, objects = self._logits(step, samples.embeddings)
        return {"joint-softmax": self.prior.partial_loss(attributes, objects, samples)}

    def _logits(self, step: Step, images: Embeddings) -> list[Tensor]:
        return [step.compare(path, images, step.label_embeddings(path)) for path in self.reads]

    def additive_scores(self, images: Embeddings, candidates: Candidates) -> AdditiveScores:
        return AdditiveScores(pairs=self.prior.log_counts[candidates.pairs.unbind(1)])
