"""A ranking loss with a margin."""

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from czsl_baselines.papers import OPERATORS
from czsl_core import PAIR_PATHS, Loss, Step, VirtualSamples, mix


class Triplet(Loss):
    """The triplet loss [B], max(0, margin − s(x, true) + s(x, wrong)).

    It applies to each path with a loss weight. s is the scorer's similarity, with no temperature.
    The paper draws one wrong label for each photo; this is the mean over all of them, which is that
    draw's expectation.
    """

    paper = OPERATORS

    class Options(Loss.Options):
        margin: float = Field(
            0.5, ge=0, description="The margin, in the units of the scorer's similarity."
        )

    def term_weight(self, term: str) -> float:
        return self.context.paths[term].loss

    def forward(self, step: Step) -> dict[str, Tensor]:
        terms = {}
        for path, weights in self.context.paths.items():
            if weights.loss:
                logits = step.logits(path)
                true = F.one_hot(step.targets(path), logits.shape[1]).bool()
                terms[path] = self._hinge(path, logits, true)
        return terms

    def virtual(self, step: Step, samples: VirtualSamples) -> dict[str, Tensor]:
        paths = samples.embeddings.present()
        return {
            path: self._virtual_term(step, samples, path)
            for path in paths
            if samples.path_weights.get(path, self.term_weight(path))
        }

    def _virtual_term(self, step: Step, samples: VirtualSamples, path: str) -> Tensor:
        among = samples.candidates if path in PAIR_PATHS else None
        table = step.label_embeddings(path) if among is None else step.label_encoder.pairs(among)
        logits = step.compare(path, samples.embeddings, table)

        def columns(labels: Tensor) -> Tensor:
            if among is None:
                return F.one_hot(step.targets(path, labels), len(table)).bool()
            return (labels[:, None] == among).all(2)

        first = columns(samples.labels)
        if samples.partner_labels is None or samples.share is None:
            return self._hinge(path, logits, first)
        second = columns(samples.partner_labels)
        if not samples.blend:
            both = self._hinge(path, logits, first), self._hinge(path, logits, second)
            return mix(*both, samples.share)
        blended = step.label_encoder.blend(samples.labels, samples.partner_labels, samples.share)
        own = step.compare(path, samples.embeddings, blended[path][:, None])
        return self._hinge(path, logits, first & second, own)

    def _hinge(self, path: str, logits: Tensor, true: Tensor, own: Tensor | None = None) -> Tensor:
        """Return the mean hinge loss [B] over the negatives among `logits` [B, C].

        `true` [B, C] marks the columns that are not negatives. The positive's logit is `own` [B, 1]
        if given, and otherwise that of the marked column.
        """
        own = logits.where(true, 0).sum(1, keepdim=True) if own is None else own
        gaps = (logits - own) * self.context.paths[path].temperature
        hinges = F.relu(self.options.margin + gaps).masked_fill(true, 0)
        return hinges.sum(1) / (~true).sum(1).clamp_min(1)
