"""The three projectors that give v^c, v^a and v^o, the inputs of Eq. 1."""

import math

from pydantic import Field
from torch import Tensor, nn

from czsl_core import Context, Embeddings, Features, Head, Needs, PrimitiveEncoder, start_at_zero
from czsl_defa.paper import PAPER


class MlpProjectors(PrimitiveEncoder):
    """The global feature [B, D] → [B, W] per path, each through a two-layer MLP."""

    paper = PAPER
    gives = ("direct", "attribute", "object")

    class Options(PrimitiveEncoder.Options):
        hidden: int | None = Field(None, ge=1, le=16384, description="Unset, the backbone's width.")
        dropout: float = Field(0.1, ge=0, lt=1, description="After the hidden layer.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        paths = [path for path in self.gives if path in context.embeddings]
        self.heads = nn.ModuleDict(
            {p: Head(context, options.hidden, 2, options.dropout) for p in paths}
        )

    def forward(self, features: Features) -> Embeddings:
        return Embeddings(**{path: head(features.pooled) for path, head in self.heads.items()})


class AttentionProjectors(MlpProjectors):
    """Tokens [B, T, D] → [B, W] per path, each through a self-attention block and then its MLP.

    The block is read at the class token alone, so that is its only query. On a CNN the query is
    the global feature, and the tokens are the last map's cells.
    """

    class Options(MlpProjectors.Options):
        heads: int = Field(16, ge=1, description="Its greatest common divisor with D is used.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.blocks = nn.ModuleDict({p: _Attention(context, options.heads) for p in self.heads})

    def needs(self) -> Needs:
        return Needs(tokens=True)

    def forward(self, features: Features) -> Embeddings:
        attended = {p: block(features.pooled, features.tokens) for p, block in self.blocks.items()}
        return Embeddings(**{path: head(attended[path]) for path, head in self.heads.items()})


class _Attention(nn.Module):
    def __init__(self, context: Context, heads: int) -> None:
        super().__init__()
        width, token_width = context.backbone.width, context.backbone.token_width
        self.query_norm, self.token_norm = nn.LayerNorm(width), nn.LayerNorm(token_width)
        self.attention = nn.MultiheadAttention(
            width, math.gcd(width, heads), kdim=token_width, vdim=token_width, batch_first=True
        )
        if context.aligned:
            start_at_zero(self.attention.out_proj)

    def forward(self, pooled: Tensor, tokens: Tensor) -> Tensor:
        query, tokens = self.query_norm(pooled)[:, None], self.token_norm(tokens)
        return pooled + self.attention(query, tokens, tokens, need_weights=False)[0][:, 0]
