"""Lookup of the query, key, value and output layers in a block's attention."""

import torch
from torch import Tensor, nn

_NAMES = {
    "query": ("q_proj", "query", "qkv.query", "attention.query"),
    "key": ("k_proj", "key", "qkv.key", "attention.key"),
    "value": ("v_proj", "value", "qkv.value", "attention.value"),
    "output": ("o_proj", "out_proj", "proj", "output.dense"),
}


class SplitQkv(nn.Module):
    """timm's fused query, key and value layer, split in three so that each can take an adapter."""

    def __init__(self, fused: nn.Linear) -> None:
        super().__init__()
        self.query, self.key, self.value = (_third(fused, index) for index in range(3))
        self.train(fused.training)

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.cat([self.query(tokens), self.key(tokens), self.value(tokens)], dim=-1)


def _third(fused: nn.Linear, index: int) -> nn.Linear:
    layer = nn.Linear(fused.in_features, fused.out_features // 3, fused.bias is not None, "meta")
    for name, whole in fused.named_parameters():
        part = whole.detach().chunk(3)[index].clone()
        setattr(layer, name, nn.Parameter(part, whole.requires_grad))
    return layer


def layers_by_role(attention: nn.Module) -> dict[str, nn.Module]:
    """Return the query, key, value and output layers, splitting a fused `qkv` in place."""
    fused = getattr(attention, "qkv", None)
    if isinstance(fused, nn.Linear) and fused.out_features % 3 == 0:
        attention.add_module("qkv", SplitQkv(fused))
        if hasattr(attention, "qkv_bias_separate"):
            # Otherwise EVA and BEiT read the layer's weight and never call it.
            attention.qkv_bias_separate = True  # type: ignore[assignment]
    inside = dict(attention.named_modules())
    return {
        role: inside[name] for role, names in _NAMES.items() for name in names if name in inside
    }
