import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_core import Context, LabelEncoder


class FreeVectors(LabelEncoder):
    """A learnt vector per attribute [A, W] and object [O, W]. A pair is the sum of its two."""

    class Options(LabelEncoder.Options):
        width: int = Field(128, ge=1, description="Of the joint space.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.width = options.width
        self.attributes = nn.Parameter(0.1 * torch.randn(len(context.attributes), self.width))
        self.objects = nn.Parameter(0.1 * torch.randn(len(context.objects), self.width))

    def primitives(self) -> tuple[Tensor, Tensor]:
        return self.attributes, self.objects

    def pairs(self, pairs: Tensor) -> Tensor:
        return self.attributes[pairs[:, 0]] + self.objects[pairs[:, 1]]
