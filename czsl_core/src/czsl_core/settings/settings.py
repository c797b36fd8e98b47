"""Every setting of a run, resolved."""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import tomli_w

from czsl_core.common.files import refuse_undecodable
from czsl_core.common.options import NONE, Options, flatten
from czsl_core.migration import StoredRules
from czsl_core.plugins.registry import Entry, registry
from czsl_core.settings.schema import RunConfig

RECIPE_FORMAT = 1


@dataclass(frozen=True)
class Choice:
    """A part that a run uses, not yet built."""

    entry: Entry
    name: str
    """The key of its options table: NAME or, where two packages claim that, PACKAGE/NAME."""
    cls: Any
    options: Options

    @property
    def kind(self) -> str:
        return self.entry.kind

    @property
    def active(self) -> bool:
        """Whether the part is built. A loss or an augmenter of weight 0 is not."""
        return self.kind not in ("loss", "augmenter") or bool(getattr(self.options, "weight", 1))


@dataclass(frozen=True)
class Settings:
    """Every setting of a run. `resolve` returns it, and `run` takes it in place of a recipe."""

    config: RunConfig
    """The tables that belong to no part."""
    choices: tuple[Choice, ...]
    embeddings: frozenset[str]
    """The paths whose image embeddings a score, a loss or a part reads."""
    explicit: frozenset[str] = field(default=frozenset(), compare=False)
    """The keys that came from flags or `--set`. These are followed to the letter, or refused."""
    rules: StoredRules = field(default=StoredRules(), compare=False)
    """Those of the stored run whose weights these settings are for. A new run has today's."""

    def __getitem__(self, key: str) -> Any:
        """Return a setting that belongs to no part by its key, as in `settings["train.epochs"]`."""
        return attrgetter(key)(self.config)

    def of_kind(self, kind: str) -> list[Choice]:
        """Return the run's active parts of one kind, such as "loss"."""
        return [choice for choice in self.choices if choice.kind == kind and choice.active]

    def to_dict(self) -> dict[str, Any]:
        """Return the settings nested as in a recipe, defaults included."""
        nested: dict[str, Any] = self.config.model_dump(mode="json")
        for choice in self.choices:
            # The VALUE of NAME:VALUE stands once, under [parts].
            argument = choice.entry.registration.argument if choice.entry.value else None
            options = choice.options.model_dump(mode="json", exclude={argument or ""})
            if options:
                nested.setdefault(choice.kind, {})[choice.name] = options
        return nested

    def to_toml(self) -> str:
        """Return the text of a recipe that reproduces these settings."""
        for key, value in self.flat().items():
            refuse_undecodable(f"In {key},", str(value))
        versions: dict[str, dict[str, int]] = {}
        for choice in self.choices:
            versions.setdefault(choice.kind, {})[choice.name] = choice.cls.state_version
        flat, defaults = self.flat(), flatten(type(self.config)().model_dump(mode="json"))
        optional = [
            key for key in registry().settings if key in flat and flat[key] == defaults[key]
        ]
        whole = {
            "format": RECIPE_FORMAT,
            "optional": optional,
            **self.to_dict(),
            "versions": versions,
        }
        return tomli_w.dumps(_without_null(whole))

    def flat(self) -> dict[str, Any]:
        """Return the settings by the dotted keys that `--set` takes."""
        return flatten(self.to_dict())


def _without_null(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_null(each) for key, each in value.items()}
    return NONE if value is None else value
