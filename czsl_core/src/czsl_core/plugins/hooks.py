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
    "data",
    "splitter",
    "recipe",
    "sweep",
    "callback",
    "command",
    "method",
    "section",
    "tracker",
    "engine",
    "data-provider",
    "deployment",
    "check",
)
"""Every kind of thing that a plugin can register."""

TEXT_TOWER = "text-tower"
"""The trait of a backbone whose `text` is a `TextTower`."""

CONVOLUTIONAL = "convolutional"
"""The trait of a backbone that has no attention layers, and so takes no LoRA."""

TRANSFORMER = "transformer"
"""The trait of a backbone whose states are tokens [B, T, D]. It need not be declared."""

hookspec = pluggy.HookspecMarker("czsl")
hookimpl = pluggy.HookimplMarker("czsl")
"""The decorator for a plugin's two hooks, which czsl finds by their names.

`czsl_register()` returns the plugin's `Registration` objects, and `czsl_settings()` its `Setting`
objects. A plugin may have either or both.
"""


@dataclass(frozen=True)
class Registration:
    """One thing that a plugin offers, such as a part, a recipe or a command."""

    kind: str
    """One of `KINDS`, such as "composer"."""
    name: str
    """What users type to choose it, as in `--composer NAME`."""
    target: str | Path | Callable[..., Any]
    """What is registered: `module:Class`, imported on first use; an object; or a TOML file."""
    summary: str = ""
    """One line that describes it in `czsl plugins`."""
    _: KW_ONLY
    needs: tuple[str, ...] = ()
    """Other czsl packages that it cannot work without, such as `("czsl_clip",)`. Using it while
    one of them is missing gives an error that names that package."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Default options under this name, where they differ from the class's own defaults."""
    argument: str | None = None
    """The name of an option. If it is set, users can write `NAME:VALUE` to give that option."""
    accepts: Callable[[str], bool] | None = None
    """A function that says whether an unregistered name, such as a path, is a VALUE for this part.
    It lets users write `VALUE` in place of `NAME:VALUE`."""
    traits: tuple[str, ...] = ()
    """For a backbone, its traits, such as `TEXT_TOWER`. For any other part, the traits that the
    backbone must have for this part to be the default."""
    default_rank: int = 0
    """A rank above 0 offers it as the default backbone, label encoder, word source, filter, data
    provider or deployment. The highest rank wins."""
    default_labels: str | None = None
    """For a backbone, the label encoder to use when a run names none."""
    untrained_recipe: str | None = None
    """For a backbone, the recipe to use when a run has 0 epochs and chooses no parts or paths."""
    locate: Callable[[str, Path], Path | None] | None = None
    """A function, such as `local_model`, that says whether the VALUE of `NAME:VALUE` is a path.
    It takes VALUE and the folder that it is relative to, and returns the path or None. By default,
    VALUE is a path if that path exists."""


@dataclass(frozen=True)
class Setting:
    """A setting that a plugin adds to recipes and to `--set`. It may also have a flag."""

    key: str
    """TABLE.NAME, as in "train.folds". The table is the plugin's own, or one of `train`, `tuning`,
    `evaluation` and `runtime`."""
    type: Any
    """A type that pydantic can check and TOML can hold."""
    default: Any
    """Its value in a run that does not set it."""
    help: str
    """What it does, for `--help` and the page of options."""
    _: KW_ONLY
    flag: str | None = None
    """Its flag in `czsl run`, as in "--folds". That is also a keyword of `czsl_core.run`."""
    on_resume: Literal["fixed", "free", "location"] = "fixed"
    """Whether `--resume` may change it. A "fixed" setting never changes. A "free" one may change
    until the run finishes. A "location" only says where something is, and may always change."""
    in_sweeps: bool = True
    """Whether `czsl sweep` has the flag too."""
    in_evaluate: bool = False
    """Whether `czsl evaluate` and `Run.evaluate` have it too."""

    @property
    def keyword(self) -> str:
        """The flag's name in Python. For a reserved word, such as `from`, it is the key's NAME."""
        name = (self.flag or "").removeprefix("--").replace("-", "_")
        return self.key.partition(".")[2] if iskeyword(name) else name


def register_files(package: Path) -> list[Registration]:
    """Return a registration for each TOML file in `package/recipes` and `package/sweeps`.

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
