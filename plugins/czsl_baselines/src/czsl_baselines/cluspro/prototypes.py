"""ClusPro's prototypes."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.cluspro.encoder import TwoStage
from czsl_baselines.common.layers import group_means
from czsl_baselines.common.options import Dropout, Weight
from czsl_baselines.papers import CLUSPRO
from czsl_core import Context, Loss, Step

_SINKHORN_STEPS, _SINKHORN_EPSILON = 3, 0.05


class Prototypes(Loss):
    """Keeps K prototypes per primitive, and pulls each embedding towards its own.

    Optimal transport shares a primitive's photos evenly among its prototypes, and a Gumbel draw
    makes that hard. A prototype starts at 0 and follows its members' unit mean. The term [B] is
    InfoNCE among all attribute and object prototypes.

    With the encoder `cluspro`, the first stage is clustered, and the prototypes pass the second.
    """

    paper = CLUSPRO
    reads = ("attribute", "object")

    class Options(Loss.Options):
        weight: Weight = Field(0.1, description="The weight of this loss. 0 turns it off.")
        prototypes: int = Field(5, ge=1, le=256, description="K, the prototypes of a primitive.")
        momentum: Dropout = Field(0.99, description="The share of a prototype that a step keeps.")
        temperature: float = Field(0.1, gt=0, description="The temperature of InfoNCE.")
        decorrelation: Weight = Field(
            0.0,
            description="The weight of HSIC(attribute, object prototype) + ½ HSIC(object, "
            "attribute prototype). The authors' code computes it, and does not add it.",
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.sizes = [count * options.prototypes for count in context.counts.shape]
        self.prototypes = nn.Buffer(torch.zeros(sum(self.sizes), context.width))
        """[(A + O)·K, W] the attributes' prototypes, and then the objects'."""

    def term_weight(self, term: str) -> float:
        return self.options.decorrelation if term == "decorrelation" else 1.0

    def forward(self, step: Step) -> dict[str, Tensor]:
        images = [step.embeddings[path] for path in self.reads]
        clustered = [
            F.normalize(step.embeddings.extras.get(f"first {path}", each).detach())
            for path, each in zip(self.reads, images, strict=True)
        ]
        primitives = step.attribute_ids, step.object_ids + len(self.context.attributes)
        own = [self._assign(*each) for each in zip(clustered, primitives, strict=True)]
        step.extras["prototype members"] = torch.cat(clustered), torch.cat(own)
        table = self._table()
        terms = {
            path: F.cross_entropy(
                F.normalize(each) @ table.T / self.options.temperature, rows, reduction="none"
            )
            for path, each, rows in zip(self.reads, images, own, strict=True)
        }
        if self.options.decorrelation:
            attributes, objects = (table.index_select(0, rows) for rows in own)
            terms["decorrelation"] = _hsic(images[0], objects) + _hsic(images[1], attributes) / 2
        return terms

    def after_step(self, step: Step) -> None:
        members, rows = step.extras["prototype members"]
        means = F.normalize(group_means(members, rows, len(self.prototypes)))
        moved = F.normalize(self.prototypes.lerp(means, 1 - self.options.momentum))
        self.prototypes.copy_(moved)

    def _table(self) -> Tensor:
        """Return the prototypes [(A + O)·K, W] in the space of the embeddings, at unit length."""
        encoder = self.context.parts["encoder"]
        if not isinstance(encoder, TwoStage):
            return self.prototypes.clone()
        sides = zip(self.reads, self.prototypes.clone().split(self.sizes), strict=True)
        return F.normalize(torch.cat([encoder.second[p](each, track=False) for p, each in sides]))

    def _assign(self, features: Tensor, primitives: Tensor) -> Tensor:
        """Return the row [B] of the prototype that each unit feature [B, W] is assigned to."""
        count = self.options.prototypes
        with torch.autocast(features.device.type, enabled=False):
            theirs = self.prototypes.unflatten(0, (-1, count)).index_select(0, primitives)
            plan = ((theirs @ features[:, :, None])[..., 0] / _SINKHORN_EPSILON).softmax(1)
            alike = (primitives[:, None] == primitives).float()
            for _ in range(_SINKHORN_STEPS):
                plan = F.normalize(plan / (alike @ plan).clamp_min(1e-30), p=1, eps=1e-30)
        gumbel = -(-torch.rand_like(plan).clamp_min(1e-20).log()).log()
        return primitives * count + (plan.log() + gumbel).argmax(1)


def _hsic(first: Tensor, second: Tensor) -> Tensor:
    """Return the HSIC of two sets of rows [B, W], with linear kernels on unit rows."""
    first, second = (each - each.mean(0) for each in map(F.normalize, (first, second)))
    return (first.T @ second).float().square().sum() / max(len(first) - 1, 1) ** 2
