"""Merging the layers of settings: recipes, then flags, then `--set`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from czsl_core.common.errors import UserError, did_you_mean
from czsl_core.common.options import merge, nest, plain_value, validated
from czsl_core.data.data_format import DATA_FLAGS
from czsl_core.plugins.hooks import PART_KINDS
from czsl_core.plugins.local import add_class
from czsl_core.plugins.registry import registry
from czsl_core.settings.schema import Parts

Named = str | type
"""A registered name, or a part's class."""


_ADDING = ("tuner", "loss", "score_term", "evaluator")
"""The flags that add parts to the recipe's list, and do not replace it."""
_KEYS = {
    **{name: f"data.{name}" for name in DATA_FLAGS},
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


def flag_keys() -> dict[str, str]:
    """Return the setting's key for each flag's Python keyword, those of plugins included."""
    added = registry().flags()
    clashes = added.keys() & {*_KEYS, "recipe", "out", "resume", "overrides", "plugins"}
    if clashes:
        setting, package = registry().settings[added[min(clashes)].key]
        raise UserError(f"{package} adds the flag {setting.flag}, which czsl has already.")
    return _KEYS | {name: setting.key for name, setting in added.items()}


@dataclass(frozen=True)
class Override:
    """One setting for `resolve_overrides`."""

    key: str
    """`recipe`, a flag's name such as `epochs`, or a key of `--set` such as `train.epochs`."""
    value: Any
    """The value, as Python has it."""
    folder: Path = Path()
    """The folder that a path in the value is relative to."""
    strict: bool = True
    """If true, it is an error for the setting to have no effect, as with a flag. If false, it is
    then ignored, as a recipe's setting is."""

    @property
    def full_key(self) -> str:
        """The setting's key for `--set`. A flag that adds to a list, like `loss`, has none, and
        keeps its own name."""
        if self.key in _ADDING:
            return self.key
        return flag_keys().get(self.key, self.key)


@dataclass(frozen=True)
class Layer:
    """Settings from one source: a recipe, the flags or `--set`. Later layers win."""

    values: Mapping[str, Any]
    explicit: bool = False
    """Whether the layer comes from flags or `--set`, whose settings must have an effect."""
    adds: Mapping[str, list[str]] = field(default_factory=dict)
    """Names that join a list under [parts], and do not replace it."""
    recipe: str = ""
    """The name of the recipe that the user asked for, if the layer is part of it."""


@dataclass(frozen=True)
class OptionsTable:
    """The options of one part in one layer: a recipe's table [KIND.NAME]."""

    kind: str
    name: str
    values: dict[str, Any]
    version: int | None
    outdated: bool
    """Whether a later layer changed the parts, so that this table's part may be gone."""


def flag_layers(flags: Mapping[str, Any], overrides: Mapping[str, Any] | None) -> list[Layer]:
    """Return a layer for the flags and then one for `--set`, leaving out an empty one."""
    values: dict[str, Any] = {}
    adds = {}
    known = flag_keys()
    for flag, value in flags.items():
        if flag not in known:
            raise UserError(f"Unknown argument '{flag}'. {did_you_mean(flag, known)}")
        if flag == "data" and value is not None:
            value = data_path(value)
        value = plain_value(value)
        # Split here, since the usual parsing of a list would drop the word "None" from it.
        if flag == "missing" and isinstance(value, str):
            value = [item.strip() for item in value.split(",")]
        if value is None or value == ():
            continue
        if flag in _ADDING:
            adds[flag] = _names(flag, value)
        elif flag == "augmenter":
            values[known[flag]] = _names(flag, value)
        elif flag in PART_KINDS:
            values[known[flag]] = _name(value)
        else:
            values[known[flag]] = value
    if "parts.filter" in values:
        values.setdefault("evaluation.feasibility", True)
    layers = [
        Layer(nest(values), explicit=True, adds=adds),
        Layer(nest(overrides or {}), explicit=True),
    ]
    return [layer for layer in layers if layer.values or layer.adds]


def data_path(data: object) -> str | os.PathLike[str]:
    """Return the path of `data`. Data in memory, such as a DataFrame, is first saved to a file."""
    if isinstance(data, str | os.PathLike):
        return data
    for entry in registry().of_kind("data"):
        data_format = entry.load()()
        path = data_format.store(data)
        if path:
            return path
    raise UserError(
        f"Cannot read data of the type {type(data).__name__}. Give a path, a pandas "
        "DataFrame or a Hugging Face dataset."
    )


def _name(part: Any) -> str:
    return add_class(part) if isinstance(part, type) else str(part)


def _names(flag: str, value: Any) -> list[str]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        value = [value]
    names = [name.strip() for part in value for name in _name(part).split(",")]
    if "none" in names and flag != "augmenter":
        typed = flag.replace("_", "-")
        raise UserError(f"--{typed} adds to the recipe's list. To replace it: --set parts.{flag}=…")
    return [name for name in names if name != "none"]


def combine(layers: list[Layer]) -> tuple[dict[str, Any], list[OptionsTable]]:
    """Return the merged tables that belong to no part, and the parts' option tables in order."""
    common: dict[str, Any] = {}
    tables = []
    for index, layer in enumerate(layers):
        values = dict(layer.values)
        versions = values.pop("versions", {})
        if not layer.explicit:
            values.pop("needs", None)
        outdated = not layer.explicit and any(
            later.values.get("parts") or "evaluation" in later.values
            for later in layers[index + 1 :]
        )
        for kind in PART_KINDS:
            for name, options in _tables(kind, values.pop(kind, {})).items():
                version = versions.get(kind, {}).get(name)
                tables.append(OptionsTable(kind, name, options, version, outdated))
        # A part that had no options when the recipe was stored still has a version to check.
        tables += [
            OptionsTable(kind, name, {}, version, outdated=True)
            for kind, names in versions.items()
            for name, version in names.items()
            if name not in layer.values.get(kind, {})
        ]
        common = merge(common, values)
        for kind, names in layer.adds.items():
            parts = validated(Parts, common.get("parts", {}), "parts.")
            common = merge(common, {"parts": {kind: [*getattr(parts, kind), *names]}})
    return common, tables


def _tables(kind: str, by_name: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(by_name, dict):
        raise UserError(f"Unknown setting '{kind}'. Did you mean 'parts.{kind}'?")
    for name, options in by_name.items():
        if not isinstance(options, dict):
            if registry().named(kind, name):
                form = f"{kind}.{name}.OPTION"
            else:
                form = f"{kind}.NAME.{name}"
            raise UserError(f"Unknown setting '{kind}.{name}'. A part's option is {form}.")
    return by_name


def refuse_other_keys(overrides: Mapping[str, Any], tables: tuple[str, ...]) -> None:
    """Refuse overrides of a trained run that lie outside the given `tables` of settings."""
    for key in overrides:
        if key.partition(".")[0] not in tables:
            raise UserError(
                f"'{key}' cannot be set for a trained run. These tables can: {', '.join(tables)}."
            )
