"""How a plugin registers with czsl. Nothing here imports torch, and an entry module need not."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from keyword import iskeyword
from pathlib import Path
from typing import Any, Literal

import pluggy

PLUGIN_API = 1
"""The plugin API's version. A plugin whose entry module sets a higher `CZSL_API` is refused."""

PART_KINDS = (
    "backbone",
    "words",
    "labels",
    "encoder",
    "tuner",
    "composer",
    "scorer",
    "augmenter",
    "loss",
    "debiaser",
    "score_term",
    "evaluator",
    "filter",
    "adaptation",
)
"""The kinds of a model's parts, in the order in which they are built."""

KINDS = (
    *PART_KINDS,
    *("data", "splitter", "recipe", "sweep", "callback"),
    *("command", "method", "section", "tracker", "engine"),
    *("data-provider", "deployment", "check"),
)

TEXT_TOWER = "text-tower"
"""The trait of a backbone whose `text` is a `TextTower`."""

CONVOLUTIONAL = "convolutional"
"""The trait of a backbone that has no attention layers, and so takes no LoRA."""

TRANSFORMER = "transformer"
"""The trait of a backbone whose states are tokens [B, T, D]. czsl finds it out by itself."""

hookspec = pluggy.HookspecMarker("czsl")
hookimpl = pluggy.HookimplMarker("czsl")


@dataclass(frozen=True)
class Registration:
    """One name that a plugin offers."""

    kind: str
    name: str
    target: str | Path | Callable[..., Any]
    """What is registered: `module:Class`, imported on first use; an object; or a TOML file."""
    summary: str = ""
    _: KW_ONLY
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Options that differ from the class's own defaults under this name."""
    argument: str | None = None
    """The option that receives VALUE. Setting it makes the name a family, used as `NAME:VALUE`."""
    accepts: Callable[[str], bool] | None = None
    """A test of whether an unregistered name, such as a path, is a VALUE of this family."""
    traits: tuple[str, ...] = ()
    """A backbone's traits, such as `TEXT_TOWER`. For another part, those that it needs in order to
    be the default."""
    default_rank: int = 0
    """Above 0, it is offered as the default backbone, label encoder, word source, filter, data
    provider or deployment. The highest rank wins."""
    default_labels: str | None = None
    """The label encoder of a run on this backbone that names none."""
    untrained_recipe: str | None = None
    """The recipe of a run on this backbone that has 0 epochs, and chooses no parts or paths."""
    locate: Callable[[str, Path], Path | None] | None = None
    """A function like `local_model`, from a family's VALUE and a folder to the path that it means,
    or None for a name. Without it, VALUE is a path wherever one exists."""


@dataclass(frozen=True)
class Setting:
    """A setting that a plugin adds: a recipe's key and, with a `flag`, a flag and a keyword."""

    key: str
    """TABLE.NAME, as in "train.folds". The table is the plugin's own, or one of `train`, `tuning`,
    `evaluation` and `runtime`."""
    type: Any
    """A type that pydantic can check and TOML can hold."""
    default: Any
    help: str
    _: KW_ONLY
    flag: str | None = None
    """The flag of `czsl run`, as in "--folds"."""
    on_resume: Literal["fixed", "free", "location"] = "fixed"
    """Whether a resume may change it: never, until the run finishes, or always, as it only says
    where something is."""
    in_sweeps: bool = True
    """Whether `czsl sweep` has the flag too."""
    in_evaluate: bool = False
    """Whether `czsl evaluate` and `Run.evaluate` have it too."""

    @property
    def keyword(self) -> str:
        """The flag's name in Python or, where Python reserves that, the last part of the key."""
        name = (self.flag or "").removeprefix("--").replace("-", "_")
        return self.key.partition(".")[2] if iskeyword(name) else name


def register_files(package: Path) -> list[Registration]:
    """Return a registration for each TOML file in the folder `package`'s `recipes` and `sweeps`.

    Each is named after its file. A comment on the file's first line is its summary.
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
    """Return the parts, recipes, commands and all else that this plugin offers."""
    raise NotImplementedError


@hookspec
def czsl_settings() -> Iterable[Setting]:
    """Return the settings that this plugin adds."""
    raise NotImplementedError
