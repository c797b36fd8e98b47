"""The interface of composers, which combine two primitive image embeddings into a pair's."""

from abc import abstractmethod
from typing import Any, ClassVar

from torch import Tensor

from czsl_core.parts.context import ModelPart


class Composer(ModelPart):
    """A part that composes an attribute and an object embedding, possibly of different photos."""

    kind = "composer"
    reads: ClassVar[tuple[str, ...]] = ("attribute", "object")
    """A composer's two inputs. They are built even if those paths have no weight."""

    @classmethod
    def brings_paths(cls, options: Any) -> tuple[str, ...]:
        return ("composed",)

    @abstractmethod
    def forward(self, attributes: Tensor, objects: Tensor) -> Tensor:
        """Compose attribute [B, W] and object [B, W] embeddings, row by row, into [B, W]."""

    def grid(self, attributes: Tensor, objects: Tensor) -> Tensor:
        """Compose every attribute [R, W] with every object [C, W] into [R, C, W].

        Override it only to be faster.
        """
        rows = len(attributes)
        columns = len(objects)
        composed = self(attributes.repeat_interleave(columns, 0), objects.repeat(rows, 1))
        return composed.unflatten(0, (rows, columns))
