"""A composer that adds the two primitive embeddings."""

from torch import Tensor

from czsl_core.parts.composer import Composer


class Sum(Composer):
    """The sum of the attribute embedding [B, W] and the object embedding [B, W]."""

    def forward(self, attributes: Tensor, objects: Tensor) -> Tensor:
        return attributes + objects

    def grid(self, attributes: Tensor, objects: Tensor) -> Tensor:
        return attributes[:, None] + objects
