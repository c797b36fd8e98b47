"""Label smoothing over related pairs."""

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.options import Dropout, Weight
from czsl_baselines.common.path_loss import PathLoss, related_targets
from czsl_baselines.papers import PROLT
from czsl_core import PAIR_PATHS, Context, Step


class RelatedSmoothing(PathLoss):
    """Cross-entropy [B] whose pair targets are smoothed over the pairs that share a primitive.

    In a run with phases, the primitives learn first, and the pair paths only in the last phase.
    """

    paper = PROLT

    class Options(PathLoss.Options):
        smoothing: Dropout = Field(0.2, description="The share of a target that is spread.")
        object_share: Weight = Field(
            2.0, description="A pair with the same object gets this times an attribute's share."
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.seen_pairs = nn.Buffer(context.seen_pairs.clone(), persistent=False)

    def forward(self, step: Step) -> dict[str, Tensor]:
        paths = [p for p, weights in self.context.paths.items() if weights.loss]
        primitives = [path for path in paths if path not in PAIR_PATHS]
        if primitives and step.progress.phase < step.progress.phases - 1:
            return {path: self.primitive_term(step, path) for path in primitives}
        return super().forward(step)

    def pair_term(self, step: Step, path: str) -> Tensor:
        shares = self.options.smoothing, self.options.object_share
        targets = related_targets(step.labels, self.seen_pairs, *shares)
        return F.cross_entropy(step.logits(path), targets, reduction="none")
