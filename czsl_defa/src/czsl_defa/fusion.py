"""The residual fusion network, Eq. 7."""

from typing import cast

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_core import Composer, Context, mlp, start_at_zero
from czsl_defa.paper import PAPER


class Fusion(Composer):
    """Fuses attribute and object features, [B, W] each, into a pair feature [B, W].

    Eq. 7: α·F([v^a, v^o]) + (1 − α)·(v^a + v^o), where F is an MLP.

    F's first layer is W_a·v^a + W_o·v^o + b, so a grid runs it on R + C rows, not R × C.
    """

    paper = PAPER
    brings_losses = ("disentangle", "reconstruct")

    class Options(Composer.Options):
        residual_weight: float = Field(
            0.9, ge=0, le=1, description="The weight of the MLP F's output, α in Eq. 7."
        )
        layers: int = Field(3, ge=1, le=16, description="The number of linear layers in F.")
        hidden: int | None = Field(
            None,
            ge=1,
            le=16384,
            description="The width of F's hidden layers. If unset, the joint width.",
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        width = context.width
        network = mlp(2 * width, options.hidden or width, width, options.layers)
        if context.aligned and options.residual_weight < 1:
            start_at_zero(network[-1])  # The sum alone starts at the backbone's zero-shot accuracy.
        self.first, self.rest = cast(nn.Linear, network[0]), network[1:]

    def forward(self, attributes: Tensor, objects: Tensor) -> Tensor:
        """Fuse [B, W] with [B, W] → [B, W], or broadcast [R, 1, W] with [C, W] → [R, C, W]."""
        share = self.options.residual_weight
        # As views, the halves would get transposed gradients, which are slow to join.
        for_attribute, for_object = (half.contiguous() for half in self.first.weight.chunk(2, 1))
        left = F.linear(attributes, for_attribute, self.first.bias)
        right = F.linear(objects, for_object)
        attributes, objects = (1 - share) * attributes, (1 - share) * objects
        if not self.rest:  # F is a single linear layer, so one broadcast addition makes the grid.
            return (share * left + attributes) + (share * right + objects)
        return (attributes + objects).add(self.rest(left + right), alpha=share)

    def grid(self, attributes: Tensor, objects: Tensor) -> Tensor:
        return self(attributes[:, None], objects)
