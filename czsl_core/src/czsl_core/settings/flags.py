"""The command line's flags, which are also the Python API's keywords, as layers of settings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from czsl_core.data.settings import DataSettings
from czsl_core.errors import UserError, did_you_mean
from czsl_core.local_plugins import add_class
from czsl_core.settings.layers import Layer, nest
from czsl_core.settings.schema import PART_KINDS

Named = str | type
"""A registered name, or a part's class."""


class Flags(TypedDict, total=False):
    """One that is None is not given. Any field of the [data] table is a flag too."""

    data: str | Path | None
    backbone: Named | None
    words: Named | Path | None
    labels: Named | None
    encoder: Named | None
    composer: Named | None
    scorer: Named | None
    augmenter: Named | Sequence[Named] | None
    loss: Named | Sequence[Named] | None
    debiaser: Named | None
    evaluator: Named | Sequence[Named] | None
    epochs: int | None
    seed: int | None
    image_size: int | str | None
    top_k: int | None
    feasibility: bool | None
    device: str | None
    precision: str | None
    image_column: str | None
    attribute_column: str | None
    object_column: str | None
    group_column: str | None


_KEYS = {
    **{name: f"data.{name}" for name in DataSettings.model_fields if name != "path"},
    **{kind: f"parts.{kind}" for kind in PART_KINDS},
    "data": "data.path",
    "epochs": "train.epochs",
    "seed": "train.seed",
    "image_size": "tuning.image_size",
    "top_k": "evaluation.top_k",
    "feasibility": "evaluation.feasibility",
    "device": "runtime.device",
    "precision": "runtime.precision",
}


def typed_layers(flags: Mapping[str, Any], overrides: Mapping[str, Any] | None) -> list[Layer]:
    """The flags and then `--set`, or no layer where nothing is given."""
    values: dict[str, Any] = {}
    adds = {}
    for flag, value in flags.items():
        if flag not in _KEYS:
            raise UserError(f"Unknown argument '{flag}'. {did_you_mean(flag, _KEYS)}")
        if value is None or value == ():
            continue
        if flag in ("loss", "evaluator"):
            adds[flag] = _names(flag, value)
        elif flag == "augmenter":
            values[_KEYS[flag]] = _names(flag, value)
        else:
            values[_KEYS[flag]] = _name(value) if flag in PART_KINDS else value
    layers = [Layer(nest(values), True, adds), Layer(nest(overrides or {}), True)]
    return [layer for layer in layers if layer.values or layer.adds]


def _name(part: Any) -> str:
    return add_class(part) if isinstance(part, type) else str(part)


def _names(flag: str, value: Any) -> list[str]:
    parts = [value] if isinstance(value, str | type) else value
    names = [name.strip() for part in parts for name in _name(part).split(",")]
    if "none" in names and flag != "augmenter":
        raise UserError(f"--{flag} adds to the recipe's list. To replace it: --set parts.{flag}=…")
    return [name for name in names if name != "none"]
