"""The composition embedding, Eq. 9."""

import torch.nn.functional as F
from torch import Tensor, nn

from czsl_core import Composer, Context
from czsl_cot.paper import PAPER


class Linear(Composer):
    """Eq. 9: E_c([p_o, p_a]), one fully connected layer, with [B, W] each → [B, W]."""

    paper = PAPER

    def __init__(self, options: Composer.Options, context: Context) -> None:
        super().__init__(options, context)
        self.layer = nn.Linear(2 * context.width, context.width)

    def forward(self, attributes: Tensor, objects: Tensor) -> Tensor:
        """Also broadcasts [R, 1, W] with [C, W]."""
        for_object, for_attribute = self.layer.weight.chunk(2, dim=1)
        return F.linear(attributes, for_attribute, self.layer.bias) + F.linear(objects, for_object)

    def grid(self, attributes: Tensor, objects: Tensor) -> Tensor:
        return self(attributes[:, None], objects)
