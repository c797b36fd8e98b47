"""PLID's loss: pairs as Gaussians, and logits mixed with the primitives'."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.layers import group_means
from czsl_baselines.common.options import Dropout
from czsl_baselines.common.path_loss import PathLoss, related_targets
from czsl_baselines.papers import PLID
from czsl_baselines.plid.labels import DescribedPrompt
from czsl_core import PAIR_PATHS, Context, Step


class DistributionMargin(PathLoss):
    """Cross-entropy [B] with margins from the spread of the labels' descriptions.

    A pair's logit is (1 − λ)·s + λ·(s_a + s_o), with λ ~ Beta(1, b) for each step. With the labels
    `plid`, let u_kn = unit(t_k + d_kn), centred over its N descriptions. For the true
    label y and the unit embedding v, logit k then gains Σ_i v_i² Σ_n (u_kni − u_yni)² / 2τ²(N + 1).
    """

    paper = PLID
    reads = ("attribute", "object")

    class Options(PathLoss.Options):
        beta: float = Field(9.0, gt=0, description="b. The mean of λ is 1 / (1 + b).")
        smoothing: Dropout = Field(
            0.001, description="The share of a pair's target for pairs with the same attribute."
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.seen_pairs = nn.Buffer(context.seen_pairs.clone(), persistent=False)

    def primitive_term(self, step: Step, path: str) -> Tensor:
        logits = step.logits(path) + self._margins(step, path)
        return F.cross_entropy(logits, step.targets(path), reduction="none")

    def pair_term(self, step: Step, path: str) -> Tensor:
        share = 1 - float(torch.rand(())) ** (1 / self.options.beta)  # Beta(1, b), by inversion.
        attributes, objects = (
            step.logits(each).index_select(1, ids)
            for each, ids in zip(self.reads, self.seen_pairs.T, strict=True)
        )
        logits = (1 - share) * step.logits(path) + share * (attributes + objects)
        targets = related_targets(step.labels, self.seen_pairs, self.options.smoothing, 0)
        return F.cross_entropy(logits + self._margins(step, path), targets, reduction="none")

    def _margins(self, step: Step, path: str) -> Tensor | float:
        if not isinstance(step.label_encoder, DescribedPrompt):
            return 0.0
        labels, true = step.label_embeddings(path), step.targets(path)
        descriptions = step.label_encoder.descriptions(self.seen_pairs)
        with torch.autocast(labels.device.type, enabled=False):
            if path not in PAIR_PATHS:
                ids = self.seen_pairs[:, int(path == "object")]
                descriptions = group_means(descriptions, ids, len(labels))
            samples = F.normalize(labels[:, None] + descriptions, dim=2)
            samples = samples - samples.mean(1, keepdim=True)
            squares = F.normalize(step.embeddings[path]).square()
            own = squares @ samples.square().sum(1).T
            shared = (squares[:, None] * samples.index_select(0, true)).flatten(1)
            spread = own + own.gather(1, true[:, None]) - 2 * shared @ samples.flatten(1).T
        return spread / (2 * self.context.paths[path].temperature ** 2 * (samples.shape[1] + 1))
