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
    """A part that a run uses, with its options, before it is built."""

    entry: Entry
    name: str
    """The key of its options table: NAME, or PACKAGE/NAME if two packages register that name."""
    cls: Any
    """The part's class."""
    options: Options
    """The part's options, with every default filled in."""

    @property
    def kind(self) -> str:
        """The part's kind, such as "composer"."""
        return self.entry.kind

    @property
    def active(self) -> bool:
        """Whether the part is built. A loss or an augmenter of weight 0 is not."""
        if self.kind in ("loss", "augmenter"):
            return bool(getattr(self.options, "weight", 1))
        return True


@dataclass(frozen=True)
class Settings:
    """Every setting of a run. `resolve` returns it, and `run` takes it in place of a recipe.

    To read one setting, index it by its `--set` key, as in `settings["train.epochs"]`.
    """

    config: RunConfig
    """The settings that are not options of a part, such as `config.train.epochs`."""
    choices: tuple[Choice, ...]
    """The run's parts, in the order in which they are built."""
    embeddings: frozenset[str]
    """The paths whose image embeddings a score, a loss or a part reads."""
    explicit: frozenset[str] = field(default=frozenset(), compare=False)
    """The keys that came from flags or `--set`. czsl never replaces their values."""
    rules: StoredRules = field(default=StoredRules(), compare=False)
    """How a stored run's weights were trained to see photos. A new run has the defaults."""

    def __getitem__(self, key: str) -> Any:
        """Return a setting of `config` by its key, as in `settings["train.epochs"]`."""
        return attrgetter(key)(self.config)

    def of_kind(self, kind: str) -> list[Choice]:
        """Return the run's active parts of one kind, such as "loss"."""
        return [choice for choice in self.choices if choice.kind == kind and choice.active]

    def to_dict(self) -> dict[str, Any]:
        """Return the settings nested as in a recipe, defaults included."""
        nested: dict[str, Any] = self.config.model_dump(mode="json")
        for choice in self.choices:
            options = choice.options.model_dump(mode="json")
            if choice.entry.value:  # The VALUE of NAME:VALUE is written once, under [parts].
                options.pop(choice.entry.registration.argument or "", None)
            if options:
                nested.setdefault(choice.kind, {})[choice.name] = options
        return nested

    def to_toml(self) -> str:
        """Return the text of a recipe that reproduces these settings."""
        flat = self.flat()
        for key, value in flat.items():
            refuse_undecodable(f"In {key},", str(value))
        versions: dict[str, dict[str, int]] = {}
        for choice in self.choices:
            versions.setdefault(choice.kind, {})[choice.name] = choice.cls.state_version
        default_config = type(self.config)()
        defaults = flatten(default_config.model_dump(mode="json"))
        # A plugin's setting at its default is optional, so the recipe works without that plugin.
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
