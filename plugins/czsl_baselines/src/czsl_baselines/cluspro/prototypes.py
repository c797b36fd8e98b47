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

    For each primitive, optimal transport shares the batch evenly among its prototypes. A photo's
    own prototype is the one with its largest share, and the term [B] is InfoNCE among all attribute
    and object prototypes. A prototype starts at 0 and follows its members' unit mean. Members are
    drawn with the shares as logits, which also breaks the tie at the start.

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
            step.embeddings.extras.get(f"first {path}", each).detach()
            for path, each in zip(self.reads, images, strict=True)
        ]
        primitives = step.attribute_ids, step.object_ids + len(self.context.attributes)
        shares = torch.stack([self._shares(*e) for e in zip(clustered, primitives, strict=True)])
        gumbel = -(-torch.rand_like(shares).clamp_min(1e-20).log()).log()
        first_rows = torch.stack(primitives) * self.options.prototypes
        own, drawn = first_rows + shares.argmax(2), first_rows + (shares + gumbel).argmax(2)
        step.extras["prototype members"] = torch.cat(clustered), drawn.flatten()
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
        has_members = F.one_hot(rows, len(means)).any(0)[:, None]
        self.prototypes.lerp_(means, has_members.to(means) * (1 - self.options.momentum))

    def _table(self) -> Tensor:
        """Return the prototypes [(A + O)·K, W] in the space of the embeddings, at unit length."""
        encoder = self.context.parts["encoder"]
        if not isinstance(encoder, TwoStage):
            return F.normalize(self.prototypes)
        sides = zip(self.reads, self.prototypes.clone().split(self.sizes), strict=True)
        return F.normalize(torch.cat([encoder.second[p](each, track=False) for p, each in sides]))

    def _shares(self, features: Tensor, primitives: Tensor) -> Tensor:
        """Return how each of the features [B, W] is shared [B, K] in its own primitive's plan."""
        theirs = self.prototypes.unflatten(0, (-1, self.options.prototypes))[primitives]
        with torch.autocast(features.device.type, enabled=False):
            # [B, K, B]: for each photo's primitive, its prototypes against the whole batch.
            log_plans = theirs @ F.normalize(features).T / _SINKHORN_EPSILON
            for _ in range(_SINKHORN_STEPS):
                log_plans = log_plans.log_softmax(2).log_softmax(1)
        return log_plans.diagonal(dim1=0, dim2=2).T.exp()


def _hsic(first: Tensor, second: Tensor) -> Tensor:
    """Return the HSIC of two sets of rows [B, W], with linear kernels on unit rows."""
    first, second = (each - each.mean(0) for each in map(F.normalize, (first, second)))
    return (first.T @ second).float().square().sum() / max(len(first) - 1, 1) ** 2
