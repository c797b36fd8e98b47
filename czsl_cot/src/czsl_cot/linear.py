"""The composer `cot-linear`, Eq. 9."""

from typing import cast

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_core import Composer, Context, mlp
from czsl_cot.paper import PAPER


class Linear(Composer):
    """Composes attribute and object embeddings, [B, W] each, into a pair embedding [B, W].

    Eq. 9: E_c([p_o, p_a]), where E_c is by default one fully connected layer.
    """

    paper = PAPER

    class Options(Composer.Options):
        layers: int = Field(
            1,
            ge=1,
            le=16,
            description="The number of linear layers, with ReLUs between. The authors' code has 2.",
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        network = mlp(2 * context.width, context.width, context.width, options.layers)
        self.layer = cast(nn.Linear, network[0])
        self.rest = network[1:]

    def forward(self, attributes: Tensor, objects: Tensor) -> Tensor:
        """Compose [B, W] with [B, W] → [B, W], or broadcast [R, 1, W] with [C, W] → [R, C, W]."""
        for_object, for_attribute = self.layer.weight.chunk(2, dim=1)
        first = F.linear(attributes, for_attribute, self.layer.bias) + F.linear(objects, for_object)
        return self.rest(first)

    def grid(self, attributes: Tensor, objects: Tensor) -> Tensor:
        return self(attributes[:, None], objects)
