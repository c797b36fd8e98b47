"""The checkpoint: all that a run needs to resume after an epoch, in one atomically written file."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors.torch import save
from torch import Tensor

from czsl_core import migration
from czsl_core.common.files import write_bytes
from czsl_core.common.tensor_files import read_tensors

_JSON_FIELDS = ("history", "scaler", "versions", "score_weights")
_OPTIONAL_GROUPS = ("unaveraged", "probe")


@dataclass
class Checkpoint:
    """The state of training after an epoch: all that is needed to resume."""

    history: list[dict[str, Any]] = field(default_factory=list)
    """One entry per finished epoch."""
    weights: dict[str, Tensor] = field(default_factory=dict)
    """The weights after the last epoch, as `Model.state` gives them."""
    best: dict[str, Tensor] = field(default_factory=dict)
    """The weights of the epoch that is kept so far."""
    unaveraged: dict[str, Tensor] = field(default_factory=dict)
    """Where `weights` are a running average, those that training continues from."""
    probe: dict[str, Tensor] = field(default_factory=dict)
    """What `weights` computed for a drawn image, by which a resume notices changed code."""
    score_weights: dict[str, float] = field(default_factory=dict)
    """The weights of the score's terms that `probe` had, where they are not the recipe's."""
    optimizer: dict[int, dict[str, Tensor]] = field(default_factory=dict)
    """The "state" of the optimiser's `state_dict`."""
    scaler: dict[str, Any] = field(default_factory=dict)
    """The `state_dict` of the gradient scaler, in fp16."""
    versions: dict[str, int] = field(default_factory=dict)
    """The `state_version` of each part, when these weights were stored."""

    def write(self, path: Path) -> None:
        """Write a safetensors file. An interrupted write leaves any earlier file as it was."""
        tensors = {f"weights:{key}": each for key, each in self.weights.items()}
        if self.best is not self.weights:
            tensors |= {f"best:{key}": each for key, each in self.best.items()}
        for group in _OPTIONAL_GROUPS:
            tensors |= {f"{group}:{k}": t.contiguous() for k, t in getattr(self, group).items()}
        for index, state in self.optimizer.items():
            tensors |= {f"{index}:{key}": each.cpu().contiguous() for key, each in state.items()}
        rest = {name: json.dumps(getattr(self, name)) for name in _JSON_FIELDS}
        write_bytes(path, save(tensors, rest))

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Read what `write` stored."""
        tensors, rest = read_tensors(path)
        groups: dict[str, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            group, _, key = name.partition(":")
            groups.setdefault(group, {})[key] = tensor
        weights = groups.pop("weights", {})
        best = groups.pop("best", weights)
        optional: dict[str, Any] = {group: groups.pop(group, {}) for group in _OPTIONAL_GROUPS}
        optimizer = {int(index): state for index, state in groups.items()}
        parsed = {name: json.loads(text) for name, text in rest.items()}
        parsed["history"] = migration.history(parsed["history"])
        return cls(weights=weights, best=best, optimizer=optimizer, **optional, **parsed)
