"""What keeps the fusion network's inputs apart and its output true, Eq. 6 and 8."""

import torch.nn.functional as F
from torch import Tensor

from czsl_core import Loss, Step
from czsl_defa.paper import PAPER


class Disentangle(Loss):
    """Eq. 6: cos(v^a, T^o) + cos(v^o, T^a) with each photo's own labels → [B]. Its weight is λ2."""

    paper = PAPER
    reads = ("attribute", "object")

    def forward(self, step: Step) -> dict[str, Tensor]:
        attributes = step.label_embeddings("attribute")[step.attribute_ids]
        objects = step.label_embeddings("object")[step.object_ids]
        one_way = F.cosine_similarity(step.embeddings["attribute"], objects)
        return {"disentangle": one_way + F.cosine_similarity(step.embeddings["object"], attributes)}


class Reconstruct(Loss):
    """Eq. 8: −cos(composed, direct) → [B]. Its weight is λ3."""

    paper = PAPER
    reads = ("composed", "direct")

    def forward(self, step: Step) -> dict[str, Tensor]:
        cosine = F.cosine_similarity(step.embeddings["composed"], step.embeddings["direct"])
        return {"reconstruct": -cosine}
