"""The layers that czsl replaces in open_clip's blocks. Each computes what it replaces."""

from collections.abc import Iterable

import torch.nn.functional as F
from open_clip.transformer import QuickGELU, ResidualAttentionBlock
from torch import Tensor, nn

from czsl_clip.attention import SplitAttention

_SLOPE = 1.702


class QuickGelu(nn.Module):
    """x · sigmoid(1.702 x), in place. Through SiLU, the backward pass keeps one tensor, not two."""

    def forward(self, values: Tensor) -> Tensor:
        scaled = values.mul_(_SLOPE)
        return F.silu(scaled, inplace=not scaled.requires_grad).mul_(1 / _SLOPE)


def adapt_blocks(blocks: Iterable[nn.Module]) -> None:
    """Give each plain block attention that takes LoRA, and the faster form of its activation."""
    for block in blocks:
        if not isinstance(block, ResidualAttentionBlock):
            continue
        block.attn = SplitAttention(block.attn)
        if isinstance(block.mlp.gelu, QuickGELU):
            block.mlp.gelu = QuickGelu()
