"""Reading open_clip's weights out of a training checkpoint, without running any of its code."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from czsl_core import UserError, utils
from czsl_core.utils import merging_advice

_FIRST_LAYER = "visual.conv1.weight"
_WRAPPERS = ("module", "_orig_mod")
"""What DistributedDataParallel and torch.compile put into the names."""
_USUAL_KEYS = ("state_dict", "model_state_dict", "model")
_SIZES = ("input_resolution", "context_length", "vocab_size")
"""OpenAI's models hold these beside their weights."""


def read_weights(file: Path) -> dict[str, Tensor]:
    """Return the tensors of the one CLIP in a checkpoint, under open_clip's own names."""
    states = dict(_tensor_tables(_read(file)))
    if any(".lora_" in key for state in states.values() for key in state):
        raise UserError(f"{file} holds a LoRA adapter that is not merged. {merging_advice()}")
    models = [
        (place, key.removesuffix(_FIRST_LAYER))
        for place, state in states.items()
        for key in state
        if f".{key}".endswith(f".{_FIRST_LAYER}")
    ]
    models = [(place, prefix) for place, prefix in models if place in _USUAL_KEYS] or models
    if not models:
        raise ValueError(f"it has no {_FIRST_LAYER}")
    if len(models) > 1:
        names = utils.listed(f"{place} {prefix}".strip(" .") for place, prefix in models)
        raise UserError(f"{file} holds several models: {names}. Save the one to use on its own.")
    [(place, prefix)] = models
    own = {k.removeprefix(prefix): t for k, t in states[place].items() if k.startswith(prefix)}
    return {key: tensor for key, tensor in own.items() if key not in _SIZES}


def _read(file: Path) -> Any:
    if file.suffix == ".safetensors":
        return load_file(file)
    with utils.plain_data_skipped(file):
        return torch.load(file, map_location="cpu", weights_only=True)


def _tensor_tables(checkpoint: Any) -> Iterator[tuple[str, dict[str, Tensor]]]:
    """Yield the checkpoint's own tensors under "", and those of each table in it under its key."""
    if not isinstance(checkpoint, Mapping):
        return
    for place, table in [("", checkpoint), *checkpoint.items()]:
        if isinstance(table, Mapping):
            yield place, {_unwrapped(k): t for k, t in table.items() if isinstance(t, Tensor)}


def _unwrapped(key: object) -> str:
    return ".".join(step for step in str(key).split(".") if step not in _WRAPPERS)
