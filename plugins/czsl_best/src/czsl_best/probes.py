"""Two small classifiers that train beside any model, and add their scores to its own."""

import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_best.pair_prior import PairPrior
from czsl_best.ridge import ridge
from czsl_best.statistics import Intercept, Statistics, StatisticsOptions
from czsl_core import (
    AdditiveScores,
    AdditiveScoreTerm,
    Candidates,
    Context,
    Embeddings,
    Features,
    Loss,
    Needs,
    PartialSamples,
    Step,
    start_at_zero,
)


class Probes(Loss, AdditiveScoreTerm):
    """Trains a linear probe and an MLP on statistics of several depths, and adds their scores.

    Each gives a logit per attribute and per object, and learns apart from the other and from the
    rest of the model, by `joint-softmax`. A pair's added score is the sum over the two of
    f(a) + g(o) + log n(a, o), where an unseen pair's count is n(a)·n(o) / N.
    """

    class Options(StatisticsOptions, Loss.Options):
        score: float | None = Field(
            None,
            ge=0,
            description="The weight of the probes' logits in the score. If unset, the highest "
            "temperature of the scored paths, which puts logits on the scale of similarities.",
        )
        hidden: int = Field(256, ge=0, le=16384, description="The MLP's width. 0 leaves it out.")
        dropout: float = Field(0.3, ge=0, lt=1, description="The MLP's dropout rate.")
        ridge: float = Field(
            3.0, ge=0, description="The weight of the linear probe's L2 penalty, as in `ridge`."
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.statistics = Statistics(options, context.backbone, "loss.probes")
        self.prior = PairPrior(context)
        self.counts = list(context.counts.shape)
        self.linear = nn.Linear(self.statistics.width, sum(self.counts), bias=False)
        self.intercept = Intercept(sum(self.counts))
        start_at_zero(self.linear)
        self.mlp = None
        if options.hidden:
            self.mlp = nn.Sequential(
                nn.Linear(self.statistics.width, options.hidden),
                nn.LayerNorm(options.hidden),
                nn.GELU(),
                nn.Dropout(options.dropout),
                nn.Linear(options.hidden, sum(self.counts)),
            )
        scale = max(path.temperature for path in context.paths.values() if path.score)
        self.added_score_weight = scale if options.score is None else options.score

    def needs(self) -> Needs:
        return self.statistics.needs()

    def rate_factors(self) -> dict[str, float]:
        return {"linear": 0.25, "intercept": Intercept.lr_multiplier / 2}

    def embed_extras(self, features: Features) -> dict[str, Tensor]:
        values = self.statistics(features)
        logits = [self.intercept(self.linear(values)), *([self.mlp(values)] if self.mlp else [])]
        return {"probes": torch.stack(logits, 1)}

    def forward(self, step: Step) -> dict[str, Tensor]:
        terms = {
            name: self.prior.loss(attributes, objects, step)
            for name, (attributes, objects) in self._logits(step.embeddings).items()
        }
        return terms | {"ridge": ridge(self.linear.weight, len(self.context.train_labels))}

    def partial(self, step: Step, samples: PartialSamples) -> dict[str, Tensor]:
        return {
            name: self.prior.partial_loss(attributes, objects, samples)
            for name, (attributes, objects) in self._logits(samples.embeddings).items()
        }

    def _logits(self, images: Embeddings) -> dict[str, tuple[Tensor, ...]]:
        """Return each probe's logits of attributes [B, A] and of objects [B, O]."""
        by_probe = zip(("linear", "mlp"), images.extras["probes"].unbind(1), strict=False)
        return {name: logits.split(self.counts, 1) for name, logits in by_probe}

    def term_weight(self, term: str) -> float:
        return self.options.ridge if term == "ridge" else 1.0

    def additive_scores(self, images: Embeddings, candidates: Candidates) -> AdditiveScores:
        logits = images.extras["probes"]
        log_counts = self.prior.log_counts[candidates.pairs.unbind(1)]
        return AdditiveScores(primitives=logits.sum(1), pairs=logits.shape[1] * log_counts)
