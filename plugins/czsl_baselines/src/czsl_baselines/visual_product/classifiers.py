"""Label embeddings that use no word vectors: the rows of two linear classifiers."""

import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.papers import RED_WINE
from czsl_core import Context, LabelEncoder


class Classifiers(LabelEncoder):
    """Learns one randomly initialised vector per attribute [A, W] and per object [O, W].

    A pair's embedding is the sum of its two vectors.
    """

    paper = RED_WINE

    class Options(LabelEncoder.Options):
        width: int = Field(256, ge=1, le=16384, description="The joint width.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.width = options.width

        def table(path: str, rows: int) -> nn.Parameter:
            read = self.embeds_pairs or path in context.embeddings
            return nn.Parameter(torch.randn(rows, self.width) / self.width**0.5, read)

        self.attributes = table("attribute", len(context.attributes))
        self.objects = table("object", len(context.objects))

    def primitives(self) -> tuple[Tensor, Tensor]:
        return self.attributes, self.objects

    def pairs(self, pairs: Tensor) -> Tensor:
        attributes = self.attributes.index_select(0, pairs[:, 0])
        return attributes + self.objects.index_select(0, pairs[:, 1])
