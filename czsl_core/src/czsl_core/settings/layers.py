"""Laying recipes, flags and `--set` over each other."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from czsl_core.errors import UserError
from czsl_core.registry import registry
from czsl_core.settings.schema import PART_KINDS, Parts
from czsl_core.settings.validation import validated


@dataclass(frozen=True)
class Layer:
    values: Mapping[str, Any]
    typed: bool = False
    """Whether it comes from flags or `--set`. What those name must have an effect."""
    adds: Mapping[str, list[str]] = field(default_factory=dict)
    """Names that join a list under [parts], and do not replace it."""


@dataclass(frozen=True)
class OptionsTable:
    """One layer's [KIND.NAME]."""

    kind: str
    name: str
    values: dict[str, Any]
    version: int | None
    outdated: bool
    """Whether a later layer changed the parts, so that this one may have left with its part."""


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """{"train.epochs": 3} → {"train": {"epochs": 3}}"""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        for step in reversed(key.split(".")):
            value = {step.strip(): value}
        nested = merge(nested, value)
    return nested


def merge(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(earlier)
    for key, value in later.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def parse_assignment(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where VALUE is TOML or, failing that, plain text."""
    key, equals, value = (piece.strip() for piece in text.partition("="))
    if not equals or not key:
        raise UserError(f"'{text}' is not KEY=VALUE, as in --set train.epochs=20.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def combine(layers: list[Layer]) -> tuple[dict[str, Any], list[OptionsTable]]:
    """The tables that belong to no part, merged; and the parts' own, in order."""
    common: dict[str, Any] = {}
    tables = []
    for index, layer in enumerate(layers):
        values = dict(layer.values)
        versions = values.pop("versions", {})
        outdated = not layer.typed and any(
            later.values.get("parts") or "evaluation" in later.values
            for later in layers[index + 1 :]
        )
        for kind in PART_KINDS:
            for name, options in _tables(kind, values.pop(kind, {})).items():
                version = versions.get(kind, {}).get(name)
                tables.append(OptionsTable(kind, name, options, version, outdated))
        # A part that had no options when the recipe was stored still has a version to check.
        tables += [
            OptionsTable(kind, name, {}, version, True)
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
            known = registry().named(kind, name)
            form = f"{kind}.{name}.OPTION" if known else f"{kind}.NAME.{name}"
            raise UserError(f"Unknown setting '{kind}.{name}'. A part's option is {form}.")
    return by_name
