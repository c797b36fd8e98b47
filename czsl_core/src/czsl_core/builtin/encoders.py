"""Encoders that read the global feature alone."""

from abc import abstractmethod
from typing import Any, Literal

from pydantic import Field
from torch import Tensor, nn

from czsl_core.parts.context import Context
from czsl_core.parts.encoder import PrimitiveEncoder
from czsl_core.parts.layers import Head
from czsl_core.parts.records import Embeddings, Features


class _HeadPerPath(PrimitiveEncoder):
    gives = ("direct", "attribute", "object")

    class Options(PrimitiveEncoder.Options):
        paths: tuple[Literal["direct", "attribute", "object"], ...] = Field(
            ("direct", "attribute", "object"),
            description="The paths that this encoder adds to the run, with score and loss weights "
            "of 1 by default. A head for another path is built only if the run uses that path.",
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.heads = nn.ModuleDict({p: self.head() for p in self.gives if p in context.embeddings})

    @classmethod
    def brings_paths(cls, options: Any) -> tuple[str, ...]:
        return options.paths

    @abstractmethod
    def head(self) -> nn.Module: ...

    def source(self, features: Features) -> Tensor:
        return features.pooled

    def forward(self, features: Features) -> Embeddings:
        source = self.source(features)
        return Embeddings(**{path: head(source) for path, head in self.heads.items()})


class Mlp(_HeadPerPath):
    """One MLP per path, from the global feature [B, D] to an embedding [B, W]."""

    class Options(_HeadPerPath.Options):
        hidden: int | None = Field(
            None,
            ge=1,
            le=16384,
            description="The width of the hidden layers. By default, the backbone's.",
        )
        layers: int = Field(2, ge=1, le=16, description="Linear layers in each head.")
        dropout: float = Field(
            0.1, ge=0, lt=1, description="The dropout rate after each hidden layer."
        )
        norm: bool = Field(True, description="Add a LayerNorm to each hidden layer.")

    def head(self) -> nn.Module:
        options = self.options
        return Head(self.context, options.hidden, options.layers, options.dropout, options.norm)


class Identity(_HeadPerPath):
    """The backbone's projected feature [B, P] on every path; a linear map where P is not W."""

    def head(self) -> nn.Module:
        projected_width = self.context.backbone.projected_width
        if projected_width == self.context.width:
            return nn.Identity()
        return nn.Linear(projected_width, self.context.width)

    def source(self, features: Features) -> Tensor:
        return self.context.backbone.project(features.pooled)
