"""DFSP's text side: self-attention over each prompt's token states."""

import torch
from pydantic import Field
from torch import Tensor

from czsl_baselines.common.layers import AttentionBlock
from czsl_baselines.common.options import Dropout, Share
from czsl_baselines.common.refined_prompts import RefinedPrompts
from czsl_baselines.papers import DFSP
from czsl_core import Context


class AttendedPrompt(RefinedPrompts):
    """Embeds a pair as (1 − s)·t + s·t′, where t is its prompt's embedding.

    t′ is the prompt's last token state after one more self-attention block, through the text
    tower's last norm and projection.
    """

    paper = DFSP

    class Options(RefinedPrompts.Options):
        share: Share = Field(0.2, description="s, the share of the attended embedding.")
        dropout: Dropout = Field(0.3, description="The dropout rate in the block's FFN.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        if self.embeds_pairs:
            with torch.no_grad():
                vectors = self.tower.token_vectors(torch.zeros(1, 1, dtype=torch.long))
                width = self.tower.token_states(vectors).shape[2]
            self.block = AttentionBlock(width, options.dropout)

    def pairs(self, pairs: Tensor) -> Tensor:
        states, share = self.token_states(pairs), self.options.share
        attended = self.tower.project_states(self.block(states[:, -1:], states)[:, 0])
        # A soft prompt's t follows from the same states, with the same draw of dropout.
        plain = self.tower.project_states(states[:, -1]) if self.soft else self.prompts.pairs(pairs)
        return (1 - share) * plain + share * attended
