"""What a plugin hands to czsl. Nothing here imports torch, and a plugin's entry module need not."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

import pluggy

PLUGIN_API = 1
"""A plugin that sets `CZSL_API` in its entry module to a higher number is refused."""

KINDS = (
    "backbone",
    "encoder",
    "composer",
    "labels",
    "scorer",
    "augmenter",
    "loss",
    "debiaser",
    "evaluator",
    "words",
    "data",
    "recipe",
    "sweep",
    "section",
    "command",
    "tracker",
)

TEXT_TOWER = "text-tower"
"""The trait of a backbone whose `text` is a `TextTower`."""

CONVOLUTIONAL = "convolutional"
"""The trait of a backbone that has no attention layers, and so takes no LoRA."""

hookspec = pluggy.HookspecMarker("czsl")
hookimpl = pluggy.HookimplMarker("czsl")


@dataclass(frozen=True)
class Registration:
    """One name that a plugin offers."""

    kind: str
    name: str
    target: str | Path | Callable[..., Any]
    """`module:Class`, imported on first use; or the object itself; or a TOML file."""
    summary: str = ""
    _: KW_ONLY
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Options that differ from the class's own defaults under this name."""
    argument: str | None = None
    """Makes the name a family, used as `NAME:VALUE`. This option receives VALUE."""
    accepts: Callable[[str], bool] | None = None
    """Whether a value that is no registered name, such as a path, is meant for this family."""
    traits: tuple[str, ...] = ()
    """What a backbone has, known without loading it: `TEXT_TOWER`, `CONVOLUTIONAL`."""
    default_labels: str | None = None
    """The label encoder of a run on this backbone that names none."""
    untrained_recipe: str | None = None
    """The recipe of a run on this backbone that has 0 epochs, and chooses no parts or paths."""
    locate: Callable[[str, Path], Path | None] | None = None
    """The path that a family's VALUE means from a folder, or None for a name, as `local_model`
    gives it. Without this, VALUE is a path wherever one exists."""


def register_files(package: Path) -> list[Registration]:
    """Each TOML file in a package's `recipes` and `sweeps` folders, named after the file.

    A comment on the first line is its summary.
    """
    found = []
    for kind in ("recipe", "sweep"):
        for path in sorted((package / f"{kind}s").glob("*.toml")):
            line = path.read_text(encoding="utf-8-sig").partition("\n")[0]
            summary = line[1:].strip() if line.startswith("#") else ""
            found.append(Registration(kind, path.stem, path, summary))
    return found


@hookspec
def czsl_register() -> Iterable[Registration]:
    """Return the parts, recipes, sweeps, commands and report sections that this plugin offers."""
    raise NotImplementedError
