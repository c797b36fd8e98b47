"""The interface of primitive encoders, which embed backbone features."""

from abc import abstractmethod
from typing import Any, ClassVar

from czsl_core.parts.context import ModelPart
from czsl_core.parts.records import Embeddings, Features


class PrimitiveEncoder(ModelPart):
    """A part that embeds a photo's attribute and object, and perhaps its pair directly.

    Each embedding belongs to one of the four `PATHS`. List those that the encoder can produce in
    `gives`, and build only those of them that the run uses, which are in `context.embeddings`. If
    the run uses a path that is not in `gives`, czsl adds an MLP on the global feature for it.
    To read feature maps or tokens, override `needs`.
    """

    kind = "encoder"
    gives: ClassVar[tuple[str, ...]] = ("attribute", "object")
    """The paths that the encoder can produce. A composer's result is added to its "composed"."""

    @classmethod
    def brings_paths(cls, options: Any) -> tuple[str, ...]:
        return cls.gives

    @abstractmethod
    def forward(self, features: Features) -> Embeddings:
        """Map the backbone's features of B photos to one embedding [B, W] per path."""
