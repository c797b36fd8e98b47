import torch
from pydantic import Field
from torch import Tensor

from czsl_core import Composer, Context, mlp


class Gated(Composer):
    """Attributes [B, W] and objects [B, W] → object + gate · attribute, with a gate from 0 to 2."""

    class Options(Composer.Options):
        hidden: int = Field(64, ge=1, description="The width of the gate's hidden layer.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.gate = mlp(2 * context.width, options.hidden, context.width, layers=2)

    def forward(self, attributes: Tensor, objects: Tensor) -> Tensor:
        gate = 2 * self.gate(torch.cat([attributes, objects], dim=-1)).sigmoid()
        return objects + gate * attributes
