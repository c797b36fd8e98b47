"""The plainest composer."""

from torch import Tensor

from czsl_core.parts.composer import Composer


class Sum(Composer):
    """Attribute [B, W] + object [B, W]."""

    def forward(self, attributes: Tensor, objects: Tensor) -> Tensor:
        return attributes + objects

    def grid(self, attributes: Tensor, objects: Tensor) -> Tensor:
        return attributes[:, None] + objects
