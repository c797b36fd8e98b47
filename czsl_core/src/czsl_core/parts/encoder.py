"""From the backbone's features to the joint space."""

from abc import abstractmethod
from typing import Any, ClassVar

from czsl_core.parts.base import Part
from czsl_core.parts.records import Embeddings, Features


class PrimitiveEncoder(Part):
    """`Features` → attribute and object embeddings [B, W], and perhaps a direct pair embedding.

    Build and return only those in `context.embeddings`. Where one is read that is not in `gives`,
    the core adds a plain head on the global feature. Ask for maps or tokens in `needs`.
    """

    kind = "encoder"
    gives: ClassVar[tuple[str, ...]] = ("attribute", "object")

    @classmethod
    def brings_paths(cls, options: Any) -> tuple[str, ...]:
        return cls.gives

    @abstractmethod
    def forward(self, features: Features) -> Embeddings: ...
