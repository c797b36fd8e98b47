"""The optimiser, with a learning rate for each kind of part, and the schedule of those rates."""

import math
from typing import Any

import torch
from torch import nn

from czsl_core.model.model import Model
from czsl_core.parts.words import WordTable
from czsl_core.settings.schema import RunConfig, Train


def parameter_groups(model: Model, config: RunConfig) -> list[dict[str, Any]]:
    """Return one optimiser group per kind of part and rate factor, if it has trainable weights."""
    owners: list[tuple[str, nn.Module]] = [
        *(("words", module) for module in model.parts.modules() if isinstance(module, WordTable)),
        ("backbone", model.extractor),
        ("encoder", model.heads),
        *((part.kind, part) for part in model.all_parts()),
    ]
    kinds: dict[nn.Parameter, str] = {}
    for kind, module in owners:
        for parameter in module.parameters():
            kinds.setdefault(parameter, kind)
    factors = {
        parameter: factor
        for part in model.all_parts()
        for name, factor in part.rate_factors().items()
        for parameter in part.get_submodule(name).parameters()
    }
    groups = []
    for kind, kind_rate in _rates_by_kind(config).items():
        by_factor: dict[float, list[nn.Parameter]] = {}
        for parameter, owner in kinds.items():
            if owner == kind and parameter.requires_grad:
                by_factor.setdefault(factors.get(parameter, 1.0), []).append(parameter)
        for factor, members in by_factor.items():
            rate = factor * kind_rate
            groups.append({"params": members, "lr": rate, "peak": rate})
    return groups


def _rates_by_kind(config: RunConfig) -> dict[str, float]:
    """Return `train.rates`, with the default in place of each that is unset."""
    configured = config.train.rates.model_dump()
    given = {kind: rate for kind, rate in configured.items() if rate is not None}
    common = config.train.learning_rate
    defaults = dict.fromkeys(configured, common)
    if config.tuning.mode == "full":
        defaults["backbone"] = common / 10
    defaults["words"] = given.get("labels", common)
    defaults["tuner"] = given.get("encoder", common)
    return defaults | given


def make_optimizer(groups: list[dict[str, Any]], train: Train) -> torch.optim.Optimizer:
    if train.optimizer == "sgd":
        # Fused, its momentum would stay uninitialised when fp16 skips the first step.
        return torch.optim.SGD(groups, momentum=0.9, weight_decay=train.weight_decay)
    adam = torch.optim.AdamW if train.optimizer == "adamw" else torch.optim.Adam
    return adam(groups, weight_decay=train.weight_decay, fused=True)


def lr_multiplier(train: Train, fraction: float, steps: int) -> float:
    """Return the learning rates' multiplier when `fraction` of the run's `steps` are done."""
    rising = 1.0
    if train.warmup:
        rising = min((fraction + 1 / steps) / train.warmup, 1)
    if train.schedule == "cosine":
        after = max(fraction - train.warmup, 0) / (1 - train.warmup)
        return rising * (1 + math.cos(math.pi * after)) / 2
    if train.schedule == "steps":
        return rising * train.decay ** sum(fraction >= each for each in train.milestones)
    return rising
