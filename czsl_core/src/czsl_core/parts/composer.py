"""From two primitives to a pair, on the image side."""

from abc import abstractmethod
from typing import Any, ClassVar

from torch import Tensor

from czsl_core.parts.base import Part


class Composer(Part):
    """Attribute [B, W] and object [B, W] embeddings, of any photos → composed [B, W]."""

    kind = "composer"
    reads: ClassVar[tuple[str, ...]] = ("attribute", "object")

    @classmethod
    def brings_paths(cls, options: Any) -> tuple[str, ...]:
        return ("composed",)

    @abstractmethod
    def forward(self, attributes: Tensor, objects: Tensor) -> Tensor: ...

    def grid(self, attributes: Tensor, objects: Tensor) -> Tensor:
        """Every attribute [R, W] with every object [C, W] → [R, C, W]. Override it to be faster."""
        rows, columns = len(attributes), len(objects)
        composed = self(attributes.repeat_interleave(columns, 0), objects.repeat(rows, 1))
        return composed.unflatten(0, (rows, columns))
