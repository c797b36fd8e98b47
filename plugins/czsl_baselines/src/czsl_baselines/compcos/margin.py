"""CompCos' open-world loss."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.options import Weight
from czsl_baselines.common.path_loss import PathLoss
from czsl_baselines.compcos.feasibility import learnt_feasibility
from czsl_baselines.papers import COMPCOS
from czsl_core import Context, Progress, Step


class FeasibilityMargin(PathLoss):
    """Cross-entropy [B] among all A × O pairs, on (similarity − m) / τ.

    m is 0 for a seen pair, and α·ρ for an unseen one, so that feasible pairs are pushed away less.
    The feasibility ρ is redone each epoch. The first epoch leaves the unseen pairs out.
    """

    paper = COMPCOS

    class Options(PathLoss.Options):
        margin: Weight = Field(1.0, description="α, the margin of a pair whose feasibility is 1.")
        warmup: float = Field(
            1 / 3, gt=0, le=1, description="The fraction of the run over which α rises from 0."
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        unseen = torch.ones_like(context.counts, dtype=torch.bool)
        unseen[tuple(context.seen_pairs.T)] = False
        self.unseen_pairs = nn.Buffer(unseen.nonzero(), persistent=False)
        self.margins = nn.Buffer(torch.zeros(len(self.unseen_pairs)))

    def on_epoch_start(self, progress: Progress) -> None:
        risen = min(progress.fraction / self.options.warmup, 1)
        feasibility = learnt_feasibility(self.context)[tuple(self.unseen_pairs.cpu().T)]
        self.margins.copy_(self.options.margin * risen * feasibility)

    def pair_term(self, step: Step, path: str) -> Tensor:
        if step.progress.epoch == 0 or not len(self.margins):
            return super().pair_term(step, path)
        unseen = step.compare(path, step.embeddings, step.label_encoder.pairs(self.unseen_pairs))
        unseen = unseen - self.margins / self.context.paths[path].temperature
        if (excluded := step.excluded(path, pairs=self.unseen_pairs)) is not None:
            unseen = unseen.masked_fill(excluded, -torch.inf)
        logits = torch.cat([step.logits(path), unseen], 1)
        return F.cross_entropy(logits, step.targets(path), reduction="none")
