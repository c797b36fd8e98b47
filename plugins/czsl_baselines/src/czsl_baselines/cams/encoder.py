"""CAMS' gated cross-attention and its three branches."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.adapted import AdaptedEncoder
from czsl_baselines.common.layers import feed_forward, head_count
from czsl_baselines.common.options import Dropout, Width
from czsl_baselines.common.tokens import as_tokens
from czsl_baselines.papers import CAMS
from czsl_core import Context, Embeddings, Features, Needs, UserError


class GatedQueries(AdaptedEncoder):
    """Learnt queries read the state after each of the top blocks, through one shared layer.

    The attribute, the object and the composed path then each have a transformer layer, the mean
    over the queries, a LayerNorm and a projection. The direct path is the global feature.
    """

    paper = CAMS
    gives = ("direct", "composed", "attribute", "object")

    class Options(AdaptedEncoder.Options):
        depths: int = Field(2, ge=1, description="How many top blocks the queries read.")
        queries: int = Field(32, ge=1, le=1024, description="The number of queries.")
        width: Width | None = Field(
            None, description="The queries' width. By default, that of the last tokens."
        )
        dropout: Dropout = Field(
            0.5, description="The dropout rate on the starting queries and on each branch."
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        channels, count = context.backbone.channels, len(context.backbone.blocks)
        if options.depths > count:
            raise UserError(
                f"encoder.cams.depths is {options.depths}, and the backbone has {count}."
            )
        self.depths = tuple(range(count + 1 - options.depths, count + 1))
        width = options.width or channels[-1]
        self.queries = nn.Parameter(torch.randn(options.queries, width) / width**0.5)
        self.inputs = nn.ModuleList(
            nn.Identity() if channels[depth] == width else nn.Linear(channels[depth], width)
            for depth in self.depths
        )
        self.layer, self.dropout = _GatedLayer(width), nn.Dropout(options.dropout)
        paths = [path for path in self.gives[1:] if path in context.embeddings]
        self.branches = nn.ModuleDict({path: _Branch(width, context.width) for path in paths})
        self.adapt_backbone("cams")

    def needs(self) -> Needs:
        return Needs(states=self.depths)

    def forward(self, features: Features) -> Embeddings:
        queries = self.dropout(self.queries.expand(len(features.pooled), -1, -1))
        for depth, to_width in zip(self.depths, self.inputs, strict=True):
            tokens = as_tokens(features.states[depth], self.context.backbone.channels[depth])
            queries = self.layer(queries, to_width(tokens))
        branches = {path: self.dropout(branch(queries)) for path, branch in self.branches.items()}
        return Embeddings(**branches, direct=self.direct_path(features.pooled))


class _GatedLayer(nn.Module):
    """Cross-attention whose result y becomes y ⊙ σ(Wq ⊙ Uy) before its projection, and an FFN."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = head_count(width, 16)
        self.norm, self.token_norm, self.ffn_norm = (nn.LayerNorm(width) for _ in range(3))
        self.query, self.value, self.output = (nn.Linear(width, width) for _ in range(3))
        self.key = nn.Linear(width, width, bias=False)  # The softmax would cancel a bias.
        self.query_gate, self.result_gate = nn.Linear(width, width), nn.Linear(width, width)
        self.ffn = feed_forward(width)

    def forward(self, queries: Tensor, tokens: Tensor) -> Tensor:
        normalised, tokens = self.norm(queries), self.token_norm(tokens)
        query, key, value = (
            each.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for each in (self.query(normalised), self.key(tokens), self.value(tokens))
        )
        result = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        gate = (self.query_gate(normalised) * self.result_gate(result)).sigmoid()
        queries = queries + self.output(result * gate)
        return queries + self.ffn(self.ffn_norm(queries))


class _Branch(nn.Module):
    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(
            width, head_count(width, 8), 2 * width, batch_first=True
        )
        self.norm, self.projection = nn.LayerNorm(width), nn.Linear(width, outputs, bias=False)

    def forward(self, queries: Tensor) -> Tensor:
        return self.projection(self.norm(self.layer(queries).mean(1)))
