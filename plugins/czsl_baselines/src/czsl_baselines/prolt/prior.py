"""ProLT's prior over the seen pairs."""

import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.options import Weight
from czsl_baselines.papers import PROLT
from czsl_core import PAIR_PATHS, Context, Debiaser, Progress, Step


class PrimitivePrior(Debiaser):
    """Adds η·(log k_a + log k_o) [S] to the pairs' logits in training.

    k_a is a softmax, over the seen pairs, of the mean similarity that a pair's photos had with
    their true attribute in the last epoch; k_o likewise. In the first epoch it adds 0.
    """

    paper = PROLT
    reads = ("attribute", "object")

    class Options(Debiaser.Options):
        strength: Weight = Field(1.1, description="η, the scale of the adjustment.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        count = len(context.seen_pairs)
        self.totals = nn.Buffer(torch.zeros(count, 3))
        """For each seen pair: the sums of its two similarities, and its photos, in this epoch."""
        self.log_prior = nn.Buffer(torch.zeros(count))

    def offsets(self, path: str) -> Tensor | None:
        return self.options.strength * self.log_prior if path in PAIR_PATHS else None

    def on_epoch_start(self, progress: Progress) -> None:
        if progress.epoch:
            means = self.totals[:, :2] / self.totals[:, 2:].clamp_min(1)
            self.log_prior.copy_(means.log_softmax(0).sum(1))
        self.totals.zero_()

    def after_step(self, step: Step) -> None:
        own = [
            step.logits(p).gather(1, step.targets(p)[:, None]) * self.context.paths[p].temperature
            for p in self.reads
        ]
        rows = torch.cat([*own, torch.ones_like(own[0])], 1)
        self.totals.index_add_(0, step.targets("direct"), rows)
