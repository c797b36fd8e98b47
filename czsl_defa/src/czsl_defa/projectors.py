"""The encoders `defa-mlp` and `defa-attention`, which give v^c, v^a and v^o for Eq. 1."""

import math
from typing import cast

from pydantic import Field
from torch import Tensor, nn

from czsl_core import Context, Embeddings, Features, Needs, PrimitiveEncoder
from czsl_defa.nn import Projector, TokenAttention, attend_together
from czsl_defa.paper import PAPER


class MlpProjectors(PrimitiveEncoder):
    """Projects the global feature [B, D] to [B, W] with one two-layer MLP per path.

    Where the labels come from the backbone's text tower, each MLP is a residual that starts at
    zero, followed by the backbone's own projection. A new model then has its zero-shot accuracy.
    """

    paper = PAPER
    gives = ("direct", "attribute", "object")

    class Options(PrimitiveEncoder.Options):
        hidden: int | None = Field(
            None,
            ge=1,
            le=16384,
            description="The width of each MLP's hidden layer. If unset, the backbone's width.",
        )
        dropout: float = Field(
            0.1, ge=0, lt=1, description="The dropout rate after the hidden layer."
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        in_width = context.backbone.width
        width = in_width if context.aligned else context.width
        self.heads = nn.ModuleDict(
            {
                path: Projector(in_width, width, options.hidden, options.dropout, context.aligned)
                for path in self.gives
                if path in context.embeddings
            }
        )

    def forward(self, features: Features) -> Embeddings:
        embeddings = {path: self._project(path, features.pooled) for path in self.heads}
        return Embeddings(**embeddings, extras={})

    def _project(self, path: str, pooled: Tensor) -> Tensor:
        projected = self.heads[path](pooled)
        if self.context.aligned:
            return self.context.backbone.project(projected)
        return projected


class AttentionProjectors(MlpProjectors):
    """Projects tokens [B, T, D] to [B, W] with a self-attention block and an MLP per path.

    Only the block's output at the class token is used, so that token is its only query. On a CNN
    the query is the global feature, and the tokens are the cells of the last feature map.
    """

    class Options(MlpProjectors.Options):
        heads: int = Field(
            16,
            ge=1,
            description="The number of attention heads. Its greatest common divisor with the "
            "backbone's width is used.",
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        backbone = context.backbone
        heads = math.gcd(backbone.width, options.heads)
        self.blocks = nn.ModuleDict(
            {
                path: TokenAttention(backbone.width, backbone.token_width, heads, context.aligned)
                for path in self.heads
            }
        )

    def needs(self) -> Needs:
        return Needs(tokens=True)

    def forward(self, features: Features) -> Embeddings:
        assert features.tokens is not None
        blocks = cast(list[TokenAttention], list(self.blocks.values()))
        attended = attend_together(blocks, features.pooled, features.tokens)
        by_path = zip(self.blocks, attended, strict=True)
        embeddings = {path: self._project(path, pooled) for path, pooled in by_path}
        return Embeddings(**embeddings, extras={})
