"""The three projectors that give v^c, v^a and v^o, the inputs of Eq. 1."""

import math
from typing import cast

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_core import Context, Embeddings, Features, Head, Needs, PrimitiveEncoder, start_at_zero
from czsl_defa.paper import PAPER


class MlpProjectors(PrimitiveEncoder):
    """Projects the global feature [B, D] to [B, W] with one two-layer MLP per path."""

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
        paths = [path for path in self.gives if path in context.embeddings]
        self.heads = nn.ModuleDict(
            {p: Head(context, options.hidden, 2, options.dropout) for p in paths}
        )

    def forward(self, features: Features) -> Embeddings:
        return Embeddings(**{path: head(features.pooled) for path, head in self.heads.items()})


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
        self.blocks = nn.ModuleDict({p: _Attention(context, options.heads) for p in self.heads})

    def needs(self) -> Needs:
        return Needs(tokens=True)

    def forward(self, features: Features) -> Embeddings:
        assert features.tokens is not None
        tokens = F.layer_norm(features.tokens, features.tokens.shape[-1:])
        # All blocks' heads read the tokens together, as those are far larger than the rest.
        probes = torch.cat([block.probes(features.pooled) for block in self._blocks], 1)
        tokens = tokens.to(probes.dtype)
        weights = (tokens @ probes.mT).softmax(1)
        means = (weights.mT @ tokens).chunk(len(self.blocks), 1)
        embeddings = {}
        for path, block, own_means in zip(self.heads, self._blocks, means, strict=True):
            embeddings[path] = self.heads[path](features.pooled + block(own_means))
        return Embeddings(**embeddings)

    @property
    def _blocks(self) -> list["_Attention"]:
        return cast(list[_Attention], list(self.blocks.values()))


class _Attention(nn.Module):
    """Multi-head attention from the global feature to the tokens, in two halves.

    With one query, the key projection can be applied to the query, and the value projection to the
    attention-weighted means, so neither runs on all T tokens. The same holds for `token_norm`'s
    scale and shift. H is the number of heads.
    """

    def __init__(self, context: Context, heads: int) -> None:
        super().__init__()
        width, token_width = context.backbone.width, context.backbone.token_width
        self.query_norm, self.token_norm = nn.LayerNorm(width), nn.LayerNorm(token_width)
        self.attention = nn.MultiheadAttention(
            width, math.gcd(width, heads), kdim=token_width, vdim=token_width, batch_first=True
        )
        if context.aligned:
            start_at_zero(self.attention.out_proj)

    def probes(self, pooled: Tensor) -> Tensor:
        """Map `pooled` [B, D] to [B, H, D']: times a standardised token, each gives its logit."""
        to_query, to_key, _ = self._projections()
        query_bias, _, _ = self._biases()
        queries = torch.einsum("bd,hkd->bhk", self.query_norm(pooled), to_query) + query_bias
        queries = queries * self.attention.head_dim**-0.5
        return torch.einsum("bhk,hkd->bhd", queries, to_key * self.token_norm.weight)

    def forward(self, means: Tensor) -> Tensor:
        """Map each head's weighted mean of the standardised tokens [B, H, D'] to [B, D]."""
        _, _, to_value = self._projections()
        _, _, value_bias = self._biases()
        means = means * self.token_norm.weight + self.token_norm.bias
        values = torch.einsum("bhd,hkd->bhk", means, to_value) + value_bias
        return self.attention.out_proj(values.flatten(1))

    def _projections(self) -> list[Tensor]:
        """Return the query, key and value matrices, each as [H, head width, inputs]."""
        layer = self.attention
        if layer.in_proj_weight is None:
            matrices = layer.q_proj_weight, layer.k_proj_weight, layer.v_proj_weight
        else:
            matrices = layer.in_proj_weight.chunk(3)
        return [each.unflatten(0, (layer.num_heads, -1)) for each in matrices]

    def _biases(self) -> Tensor:
        return self.attention.in_proj_bias.reshape(3, self.attention.num_heads, -1)
