"""The part under test, and the run settings that it is checked in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from czsl_core.common.errors import UserError
from czsl_core.common.options import nest
from czsl_core.parts.records import PAIR_PATHS, PATHS
from czsl_core.plugins.registry import Entry, registry
from czsl_core.settings.layers import Layer, Named, flag_layers
from czsl_core.settings.resolve import resolve_layers
from czsl_core.settings.settings import Choice, Settings
from czsl_core.testing.stand_ins import AlignedLabels, EverySample, PlainLabels
from czsl_core.testing.tiny import TinyCnn, TinyDual

BASE = {
    "parts.words": "czsl_core/random",
    "parts.encoder": "czsl_core/mlp",
    "parts.composer": "czsl_core/sum",
    "parts.scorer": "czsl_core/similarity",
    "parts.loss": ["czsl_core/cross-entropy"],
    "words.czsl_core/random.width": 13,
}
_STACKING_KINDS = ("tuner", "augmenter", "loss", "score_term", "evaluator")
"""The kinds of which a run may have several parts."""
_SETUPS: dict[str, tuple[type, type, tuple[str, ...]]] = {
    "on a transformer": (TinyDual, PlainLabels, PATHS),
    "on a CNN": (TinyCnn, PlainLabels, PATHS),
    "with labels in the backbone's space": (TinyDual, AlignedLabels, PATHS),
    "with the pair paths alone": (TinyDual, PlainLabels, PAIR_PATHS),
    "with the attribute and object paths alone": (TinyDual, PlainLabels, ("attribute", "object")),
}


@dataclass(frozen=True)
class Subject:
    """A registered part, and the arguments that `czsl check` was given for it."""

    entry: Entry
    overrides: Mapping[str, Any] = field(default_factory=dict)
    backbone: Named | None = None
    data: Path | None = None
    device: torch.device | None = None
    """A GPU whose values are compared with the CPU's."""

    @property
    def kind(self) -> str:
        return self.entry.kind

    def choice(self, settings: Settings) -> Choice:
        for choice in settings.of_kind(self.kind):
            if choice.entry.registration is self.entry.registration:
                return choice
        raise UserError(f"These settings leave the {self.kind} '{self.entry.name}' unused.")

    @cached_property
    def setups(self) -> dict[str, Settings]:
        """The settings of each setup that the part accepts, by description. Never empty."""
        found = {}
        refusals = []
        for description, (backbone, labels, paths) in self._distinct_setups():
            try:
                settings = self._resolve(self.backbone or backbone, labels, paths)
                self.choice(settings)
                found[description] = settings
            except UserError as error:
                refusals.append(error)
        if not found:
            raise refusals[0]
        return found

    def _distinct_setups(self) -> Iterator[tuple[str, tuple[type, type, tuple[str, ...]]]]:
        if self.kind in ("backbone", "words"):
            yield "", _SETUPS["on a transformer"]
            return
        for description, setup in _SETUPS.items():
            if self.backbone and description.startswith("on "):
                if setup[0] is TinyDual:
                    yield "on the backbone given", setup
            elif not (self.kind == "labels" and setup[1] is AlignedLabels):
                yield description, setup

    def _resolve(self, backbone: Named, labels: type, paths: tuple[str, ...]) -> Settings:
        base = BASE | {
            f"paths.{path}.{use}": float(path in paths)
            for path in PATHS
            for use in ("score", "loss")
        }
        if self.kind == "backbone":
            base |= {"tuning.mode": "full", "tuning.blocks": 1}
        if self.kind == "words":
            base |= {"evaluation.feasibility": True}
        entry = self.entry
        spec = f"{entry.package}/{entry.name}"
        if entry.value:
            spec += f":{entry.value}"
        flags: dict[str, Any] = {"backbone": backbone, "labels": labels, "augmenter": [EverySample]}
        for kind, name in [*self._required_parts(), (self.kind, spec)]:
            if kind in _STACKING_KINDS:
                flags.setdefault(kind, []).append(name)
            else:
                flags[kind] = name
        if self.kind == "augmenter":
            flags["augmenter"].remove(EverySample)
        # The stand-ins, and a class that is being checked, are registered only for this moment.
        entries = registry().entries
        identity = (entry.kind, entry.name, entry.package)
        others = [each for each in entries if (each.kind, each.name, each.package) != identity]
        registry().entries = [entry, *others]
        try:
            return resolve_layers([Layer(nest(base)), *flag_layers(flags, self.overrides)])
        finally:
            registry().entries = entries

    def _required_parts(self) -> Iterator[tuple[str, str]]:
        for kind, name in getattr(self.entry.load(), "requires_parts", ()):
            if kind == "backbone" and self.backbone:
                continue
            in_own_package = f"{self.entry.package}/{name}"
            if registry().named(kind, in_own_package):
                yield kind, in_own_package
            else:
                yield kind, name
