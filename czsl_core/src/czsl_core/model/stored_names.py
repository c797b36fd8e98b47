"""Stable names for a tuned backbone's tensors."""

import re
from collections import Counter
from collections.abc import Mapping

from torch import Tensor

from czsl_core import migration
from czsl_core.parts.backbone import Backbone, tensor_hash
from czsl_core.settings.schema import Tuning


def stored_names(backbone: Backbone, tuning: Tuning) -> dict[str, str]:
    """Map `state_dict` keys to stored names, before any training. Other keys keep their own.

    An adapter is named by its block and role. A pretrained tensor is named by its pretrained
    value and, among equal ones, by a running number.
    """
    if backbone.stable_names or tuning.mode == "frozen":
        return {}
    if tuning.mode == "lora":
        return _adapter_names(backbone)
    return _pretrained_names(backbone)


def _adapter_names(backbone: Backbone) -> dict[str, str]:
    names = {}
    for index in range(len(backbone.blocks)):
        for role, layer in backbone.attention_layers(index).items():
            for name, weight in layer.named_parameters():
                matrix = re.search("lora_[AB]", name)
                if matrix:
                    names[id(weight)] = f"block{index + 1}.{role}.{matrix[0]}"
    state = backbone.state_dict(keep_vars=True)
    return {key: names[id(tensor)] for key, tensor in state.items() if id(tensor) in names}


def _pretrained_names(backbone: Backbone) -> dict[str, str]:
    state = backbone.state_dict(keep_vars=True)
    # A tensor with several keys is named once, under its first.
    distinct = {id(tensor): (key, tensor) for key, tensor in reversed(state.items())}
    names = {}
    occurrences = Counter[str]()
    for key, tensor in distinct.values():
        digest = tensor_hash(tensor).hex()[:16]
        names[key] = f"pretrained-{digest}.{occurrences[digest]}"
        occurrences[digest] += 1
    return names


def under_module_names(stored: Mapping[str, Tensor], names: Mapping[str, str]) -> dict[str, Tensor]:
    """Undo `stored_names`."""
    keys = {name: key for key, name in names.items()}
    renamed = {}
    for name, tensor in stored.items():
        key = name if name in names else keys.get(migration.adapter_name(name), name)
        renamed[key] = tensor
    return renamed
