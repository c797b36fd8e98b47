"""open_clip's self-attention, with its fused matrix split into the three layers that LoRA needs."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class SplitAttention(nn.Module):
    """Self-attention on tokens [B, T, D], with separate query, key and value layers.

    It replaces `attn` in a `ResidualAttentionBlock`.
    """

    def __init__(self, fused: Any) -> None:
        super().__init__()
        self.heads = fused.num_heads
        weights, biases = fused.in_proj_weight.chunk(3), fused.in_proj_bias.chunk(3)
        self.query, self.key, self.value = map(_linear, weights, biases)
        self.output = fused.out_proj

    def forward(
        self, tokens: Tensor, k_x: Tensor, v_x: Tensor, attn_mask: Tensor | None = None
    ) -> Tensor:
        """Attend within `tokens`. open_clip passes them again as `k_x` and `v_x`."""
        device = tokens.device.type
        if torch.is_autocast_enabled(device):  # Once, and not in each layer.
            tokens = tokens.to(torch.get_autocast_dtype(device))
        query, key, value = (
            layer(tokens).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        attended = _attend(query, key, value, attn_mask)
        return self.output(attended.transpose(1, 2).flatten(2))


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    """Return scaled dot-product attention [B, heads, T, K]. `mask` is added to the logits."""
    if not (query.is_cpu and query.dtype == torch.bfloat16):
        return F.scaled_dot_product_attention(query, key, value, mask)
    # In bf16, the CPU's fused kernel takes twice as long as this, and its backward pass four times.
    logits = (query * query.shape[-1] ** -0.5) @ key.mT
    if mask is not None:
        logits = logits + mask.to(logits.dtype)
    return logits.softmax(-1) @ value


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")  # Draws no random numbers.
    layer.weight = nn.Parameter(weight.detach().clone(), requires_grad=False)
    layer.bias = nn.Parameter(bias.detach().clone(), requires_grad=False)
    return layer
