"""A label encoder that learns its embeddings from scratch, without word vectors."""

import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_core.parts.context import Context
from czsl_core.parts.labels import LabelEncoder


class LabelVectors(LabelEncoder):
    """A learnt vector per attribute [A, W] and per object [O, W]. A pair is their sum."""

    class Options(LabelEncoder.Options):
        width: int = Field(
            300, ge=1, le=16384, description="The width W of the joint embedding space."
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.width = options.width
        scale = options.width**-0.5
        self.attributes = nn.Parameter(scale * torch.randn(len(context.attributes), self.width))
        self.objects = nn.Parameter(scale * torch.randn(len(context.objects), self.width))

    def primitives(self) -> tuple[Tensor, Tensor]:
        return self.attributes, self.objects

    def pairs(self, pairs: Tensor) -> Tensor:
        return self.attributes[pairs[:, 0]] + self.objects[pairs[:, 1]]
