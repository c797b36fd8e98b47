"""Freezing, LoRA and full fine-tuning of the backbone."""

import re
from typing import Any

import torch
from torch import nn

from czsl_core.common.errors import UserError
from czsl_core.parts.backbone import Backbone
from czsl_core.parts.records import PIXELS
from czsl_core.settings.schema import Tuning


def last_frozen_depth(backbone: Backbone, tuning: Tuning) -> int:
    """Return the greatest depth whose activations the tuning leaves as they are."""
    count = len(backbone.blocks)
    if tuning.mode == "frozen":
        return count + 1
    if tuning.blocks == "all":
        return 0
    if tuning.blocks is not None and tuning.blocks > count:
        raise UserError(
            f"tuning.blocks is {tuning.blocks}, and the backbone has {count} blocks. "
            f"Use --set tuning.blocks={count}, or fewer."
        )
    if tuning.mode == "lora":
        return max(count - (tuning.blocks or 2), 0)
    if tuning.blocks is None:
        return PIXELS
    return count - tuning.blocks


def tune(backbone: Backbone, tuning: Tuning) -> tuple[int, list[nn.Module]]:
    """Unfreeze the weights to tune. Return the last frozen depth, and the modules to train."""
    depth = last_frozen_depth(backbone, tuning)
    backbone.eval().requires_grad_(False)
    if tuning.mode == "frozen":
        return depth, []
    if tuning.mode == "lora":
        return depth, _add_lora(backbone, tuning, range(depth, len(backbone.blocks)))
    _unfreeze_above(backbone, depth)
    owners = [m for m in backbone.modules() if any(p.requires_grad for p in m.parameters(False))]
    return depth, [*list(backbone.blocks)[max(depth, 0) :], *owners]


def _unfreeze_above(backbone: Backbone, depth: int) -> None:
    """Unfreeze the weights above `depth` that get gradients, so no classifier or text tower."""
    weights = [p.requires_grad_() for p in backbone.parameters() if p.is_floating_point()]
    with torch.enable_grad():
        state = backbone.stem(torch.zeros(1, 3, *backbone.preprocessing.shape))
        for index in range(len(backbone.blocks)):
            if index == depth:
                state = state.detach()
            state = backbone.run_block(index, state)
        total = sum(output.sum() for output in backbone.finish(state))
        gradients = torch.autograd.grad(total, weights, allow_unused=True)  # type: ignore[arg-type]
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.requires_grad_(gradient is not None)


def _add_lora(backbone: Backbone, tuning: Tuning, blocks: range) -> list[nn.Module]:
    targets = []
    for index in blocks:
        layers = backbone.attention_layers(index)
        missing = [role for role in tuning.lora_targets if role not in layers]
        if missing:
            raise UserError(
                f"LoRA needs a '{missing[0]}' layer, and block {index + 1} of this backbone has "
                "none. Choose a transformer, or --set tuning.mode=frozen or full."
            )
        targets += [layers[role] for role in tuning.lora_targets]
    names = [name for name, module in backbone.named_modules() if any(module is t for t in targets)]

    from peft import LoraConfig, inject_adapter_in_model  # It takes seconds to import.

    config = LoraConfig(
        r=tuning.lora_rank,
        lora_alpha=tuning.lora_alpha or tuning.lora_rank,
        lora_dropout=tuning.lora_dropout,
        target_modules="|".join(map(re.escape, names)),
    )
    inject_adapter_in_model(config, backbone).eval()
    adapted: list[Any] = [backbone.get_submodule(name) for name in names]
    for layer in adapted:
        layer.cast_input_dtype_enabled = False  # Under autocast, it would only be cast back.
    return adapted
