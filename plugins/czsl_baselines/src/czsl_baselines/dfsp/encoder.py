"""DFSP's image side: tokens that attend to the decomposed prompts."""

from typing import Self

import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.layers import AttentionBlock, group_means
from czsl_baselines.common.options import Dropout, Share, Width
from czsl_baselines.common.tokens import as_state, as_tokens
from czsl_baselines.papers import DFSP
from czsl_core import Context, Embeddings, Features, Needs, PrimitiveEncoder


class DecomposedFusion(PrimitiveEncoder):
    """Gives (1 − s)·v + s·v′, where v is the global feature in the joint space.

    The seen pairs' token states are averaged per attribute and per object, and mapped along both
    axes to the shape of the image's last tokens. Those attend to them, then to each other, and go
    through the backbone's pooling to give v′. v is passed on as the extra "unfused".
    """

    paper = DFSP
    gives = reads = ("direct",)

    class Options(PrimitiveEncoder.Options):
        share: Share = Field(0.2, description="s, the share of the fused embedding.")
        dropout: Dropout = Field(
            0.3,
            description="The dropout rate on the decomposed prompts, and in the FFN of the "
            "self-attention block.",
        )
        width: Width | None = Field(
            None,
            description="If set, the two blocks work at this width, on a projection of the tokens, "
            "and their result is added to the tokens.",
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        backbone, self.depth = context.backbone, len(context.backbone.blocks)
        self.channels = backbone.channels[-1]
        inner = options.width or self.channels
        with torch.no_grad():
            state = backbone.stem(torch.zeros(1, 3, *backbone.preprocessing.shape))
            for index in range(self.depth):
                state = backbone.run_block(index, state)
            _, length, width = context.parts["labels"].token_states(context.seen_pairs[:1]).shape
        self.seen_pairs = nn.Buffer(context.seen_pairs.clone(), persistent=False)
        self.across_channels = nn.Linear(width, inner)
        tokens = as_tokens(state, self.channels).shape[1]
        self.across_tokens = nn.Linear(length * sum(context.counts.shape), tokens)
        self.dropout = nn.Dropout(options.dropout)
        self.cross = AttentionBlock(inner, cross=True)
        self.block = AttentionBlock(inner, options.dropout)
        if options.width:
            self.down, self.up = nn.Linear(self.channels, inner), nn.Linear(inner, self.channels)
        if not context.aligned:
            self.head = nn.Linear(backbone.width, context.width)
        self._kept: Tensor | None = None

    def needs(self) -> Needs:
        return Needs(states=(self.depth,))

    def train(self, mode: bool = True) -> Self:
        self._kept = None
        return super().train(mode)

    def forward(self, features: Features) -> Embeddings:
        backbone, state = self.context.backbone, features.states[self.depth]
        tokens = as_tokens(state, self.channels)
        fused = self.down(tokens) if self.options.width else tokens
        # All photos attend to the same keys, so they go through as one sequence.
        fused = self.block(self.cross(fused.flatten(0, 1)[None], self._prompts()).view_as(fused))
        fused = tokens + self.up(fused) if self.options.width else fused
        to_joint = backbone.project if self.context.aligned else self.head
        plain, share = to_joint(features.pooled), self.options.share
        fused = to_joint(backbone.finish(as_state(fused, state))[0])
        return Embeddings(direct=(1 - share) * plain + share * fused, extras={"unfused": plain})

    def _prompts(self) -> Tensor:
        """Return the decomposed prompts [1, T, D]. An evaluation works them out once."""
        if self.training or torch.is_grad_enabled():
            return self._decomposed()
        if self._kept is None:
            self._kept = self._decomposed()
        return self._kept

    def _decomposed(self) -> Tensor:
        states = self.context.parts["labels"].token_states(self.seen_pairs)
        counts = len(self.context.attributes), len(self.context.objects)
        means = [group_means(states, self.seen_pairs[:, i], n) for i, n in enumerate(counts)]
        rows = self.across_channels(torch.cat(means).flatten(0, 1))
        return self.dropout(self.across_tokens(rows.T).T)[None]
