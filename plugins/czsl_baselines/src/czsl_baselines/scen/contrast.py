"""SCEN's contrast with other training photos."""

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from czsl_baselines.common.options import Weight
from czsl_baselines.common.partners import PartnerSampler
from czsl_baselines.papers import SCEN
from czsl_core import Context, Loss, Progress, Step


class PartnerContrast(Loss):
    """A sum of K triplet losses [B] for each primitive, on unit embeddings.

    A photo draws K partners that share only its attribute, and K that share only its object. For
    its attribute, the positive is one of the first and the negatives are all of the second; for
    its object, the reverse. A photo that lacks either kind adds 0.
    """

    paper = SCEN
    reads = ("attribute", "object")

    class Options(Loss.Options):
        weight: Weight = Field(0.1, description="The weight of this loss. 0 turns it off.")
        partners: int = Field(10, ge=1, le=256, description="K, the partners of each kind.")
        margin: Weight = Field(1.0, description="The triplets' margin.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.sampler = PartnerSampler(context)

    def choose_partners(self, labels: Tensor, progress: Progress) -> Tensor:
        return self.sampler.draw(labels, self.options.partners)

    def forward(self, step: Step) -> dict[str, Tensor]:
        zeros = step.embeddings["attribute"].new_zeros(len(step.labels))
        if step.partners is None:
            return dict.fromkeys(self.reads, zeros)
        count, others = self.options.partners, step.embed(step.partners.inputs)
        rows, terms = step.partners.rows[:: 2 * count], {}
        for side, path in enumerate(self.reads):
            anchors = F.normalize(step.embeddings[path].index_select(0, rows))
            partners = F.normalize(others[path]).unflatten(0, (-1, 2, count))
            distances = (partners - anchors[:, None, None]).norm(dim=3)
            gaps = distances[:, side, :1] - distances[:, 1 - side]
            terms[path] = zeros.index_add(0, rows, F.relu(gaps + self.options.margin).sum(1))
        return terms
