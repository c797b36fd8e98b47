"""Labels with nothing to learn, so that an image embedding's entries are its logits."""

from typing import Any

import torch
from torch import Tensor, nn

from czsl_core import Context, LabelEncoder


class OneHot(LabelEncoder):
    """Gives each attribute and object an axis of its own, so W = A + O. A pair is their sum."""

    temperature = 1.0

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        self.counts = [len(context.attributes), len(context.objects)]
        self.width = sum(self.counts)
        self.axes = nn.Buffer(torch.eye(self.width), persistent=False)

    def primitives(self) -> tuple[Tensor, Tensor]:
        attributes, objects = self.axes.split(self.counts)
        return attributes, objects

    def pairs(self, pairs: Tensor) -> Tensor:
        attributes, objects = self.primitives()
        return attributes.index_select(0, pairs[:, 0]) + objects.index_select(0, pairs[:, 1])
