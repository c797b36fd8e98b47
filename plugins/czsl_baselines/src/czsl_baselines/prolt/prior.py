"""ProLT's prior over the seen pairs."""

import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.options import Weight
from czsl_baselines.papers import PROLT
from czsl_core import PAIR_PATHS, Context, Debiaser, Progress, Step


class PrimitivePrior(Debiaser):
    """Adds η·(log k_a + log k_o) [S] to the pairs' logits in training.

    k_a is a softmax, over the seen pairs, of the last epoch's mean similarity between any photo and
    the pair's attribute; k_o likewise. As in the authors' code, the photos of a batch count as 0
    for a pair that the batch lacks. In the first epoch it adds 0.
    """

    paper = PROLT
    reads = ("attribute", "object")

    class Options(Debiaser.Options):
        strength: Weight = Field(1.1, description="η, the scale of the adjustment.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        count = len(context.seen_pairs)
        self.seen_pairs = nn.Buffer(context.seen_pairs.clone(), persistent=False)
        self.totals = nn.Buffer(torch.zeros(count, 2))
        """For each seen pair, this epoch's sums of similarities with its attribute and object."""
        self.photos = nn.Buffer(torch.zeros(()))
        self.log_prior = nn.Buffer(torch.zeros(count))

    def offsets(self, path: str) -> Tensor | None:
        return self.options.strength * self.log_prior if path in PAIR_PATHS else None

    def on_epoch_start(self, progress: Progress) -> None:
        if progress.epoch:
            means = self.totals / self.photos.clamp_min(1)
            self.log_prior.copy_(means.log_softmax(0).sum(1))
        self.totals.zero_()
        self.photos.zero_()

    def after_step(self, step: Step) -> None:
        present = (step.labels[:, None] == self.seen_pairs).all(2).any(0)
        for side, path in enumerate(self.reads):
            logits = step.compare(path, step.embeddings, step.label_embeddings(path))
            sums = logits.sum(0) * self.context.paths[path].temperature
            self.totals[:, side] += sums[self.seen_pairs[:, side]] * present
        self.photos.add_(len(step.labels))
