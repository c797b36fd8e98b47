"""Writes docs/options.md from the code: python tests/support/options_page.py"""

import inspect
import tomllib
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from czsl_core.cli.commands.run import command as run_command
from czsl_core.cli.listing import as_typed
from czsl_core.parts.adaptation import Adaptation
from czsl_core.parts.augmenter import Augmenter
from czsl_core.parts.loss import Loss
from czsl_core.plugins.hooks import PART_KINDS
from czsl_core.plugins.registry import Registry
from czsl_core.settings.schema import config_schema

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "options.md"
HEAD = """\
# Options

This page lists every setting of a run, and then every part with its options.
[Concepts](concepts.md) explains parts, paths and recipes.

A setting's full name is its table and its key, as in `train.epochs`. A part's option is named by
the part's kind, the part's name and the option, as in `augmenter.maa.start`. `--set` takes both:

```sh
czsl run --augmenter maa --set train.epochs=20 --set augmenter.maa.start=0.5 --dry-run
```

A recipe has the same names:

```toml
[parts]
augmenter = ["maa"]

[train]
epochs = 20

[augmenter.maa]
start = 0.5
```

The defaults below hold unless a recipe changes them, and a run that names no recipe
[gets one](methods.md#a-run-with-no-recipe). `--dry-run` prints the values that a run would use.
Where the default is "not set", the last column says what happens then. `--set NAME=none` unsets a
value. `czsl plugins NAME` shows the options of any installed part, your own too.

The page is generated from the code, by `python tests/support/options_page.py`.
"""
TABLES = {
    "parts": "Which parts the model has. Each key is also a flag, as in `--composer sum`.",
    "data": "Where the photos are, and how to read and split them. See [Data](data.md).",
    "tuning": "Whether the backbone learns, and how photos are resized and augmented for it.",
    "paths": "The weights and the temperature of each of the four [paths](concepts.md#paths).",
    "train": "The optimiser, its schedule, and the choice of the epoch to keep.",
    "evaluation": "What is measured after training. See [the protocol](protocol.md).",
    "runtime": "The device, the precision, and what trades memory for time.",
}
KINDS = {
    "backbone": ("Backbones", "A backbone turns pixels into features."),
    "words": ("Word sources", "A word source gives a vector for each attribute and object."),
    "labels": ("Label encoders", "A label encoder embeds attributes, objects and pairs."),
    "encoder": ("Encoders", "An encoder turns the backbone's features into a photo's embeddings."),
    "tuner": ("Tuners", "A tuner adds trainable modules to the backbone."),
    "composer": ("Composers", "A composer joins an attribute and an object embedding into one."),
    "scorer": ("Scorers", "A scorer compares a photo's embeddings with those of the labels."),
    "augmenter": ("Augmenters", "An augmenter makes synthetic, or virtual, training samples."),
    "loss": ("Losses", "A loss adds terms to what training minimises."),
    "debiaser": ("Debiasers", "A debiaser corrects training for rare labels."),
    "score_term": ("Score terms", "A score term is added to the scorer's scores."),
    "evaluator": ("Evaluators", "An evaluator computes metrics from the scores."),
    "filter": ("Filters", "A filter rates how plausible each pair is, for `--feasibility`."),
    "adaptation": ("Adaptations", "An adaptation adjusts the scores to unlabelled test photos."),
}
"""Each kind's heading, and what a part of that kind does."""
ONLY_FOR_STORED_RUNS = ("adapter_input", "traction_activation")
TABLE_HEAD = "| Option | Values | Default | Meaning |", "|---|---|---|---|"
BASES = {"augmenter": Augmenter, "loss": Loss, "adaptation": Adaptation}
WORDS = {
    int: "integer",
    float: "number",
    bool: "true or false",
    str: "text",
    Path: "file or folder",
}
BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def page():
    """Return the page for the packages in the bundle, whatever else is installed."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    bundle = project["entry-points"]["czsl"]
    found = Registry()
    found.add_installed()
    absent = bundle.keys() - {entry.package for entry in found.entries}
    if absent:
        raise RuntimeError(f"Not installed: {sorted(absent)}. Run pip install -e . again.")
    blocks = [HEAD.rstrip(), contents(), "## The run's own settings"]
    for name, field in config_schema().model_fields.items():
        blocks += [f"### [{name}]", TABLES[name], table(field.annotation, {})]
    for kind in PART_KINDS:
        heading, purpose = KINDS[kind]
        blocks.append(f"## {heading}")
        blocks.append(f"{purpose}\n{how_to_choose(kind)}")
        if kind in BASES:
            blocks += [f"Every {kind} has these options.", table(BASES[kind].Options, {})]
        for entry in sorted(found.of_kind(kind), key=lambda entry: entry.name):
            if entry.package in bundle:
                blocks += part(entry)
    return "\n\n".join(blocks) + "\n"


def contents():
    settings = ", ".join(f"[{name}](#{name})" for name in TABLES)
    headings = [heading.lower() for heading, _ in KINDS.values()]
    parts = ", ".join(f"[{each}](#{each.replace(' ', '-')})" for each in headings)
    return f"- **Settings:** {settings}\n- **Parts:** {parts}"


def how_to_choose(kind):
    flag = f"--{kind.replace('_', '-')}"
    assert any(flag in each.opts for each in run_command.params), f"There is no flag {flag}."
    return (
        f"Choose one with `{flag} NAME`, and set its options with `--set {kind}.NAME.OPTION=VALUE`."
    )


def part(entry):
    cls = entry.load()
    source = f"It is in `{entry.package}`."
    if cls.paper:
        source += f" Paper: {cls.paper.rstrip('.')}."
    blocks = [f"### {entry.usage}", text(f"{entry.registration.summary} {source}")]
    shared = list(rows(BASES[entry.kind].Options, {})) if entry.kind in BASES else []
    own = [row for row in rows(cls.Options, entry.registration.defaults) if row not in shared]
    if own:
        blocks.append("\n".join([*TABLE_HEAD, *own]))
    return blocks


def table(schema, defaults):
    return "\n".join([*TABLE_HEAD, *rows(schema, defaults)])


def rows(schema, defaults, prefix=""):
    for name, field in schema.model_fields.items():
        if inspect.isclass(field.annotation) and issubclass(field.annotation, BaseModel):
            yield from rows(field.annotation, defaults.get(name, {}), f"{prefix}{name}.")
            continue
        if name in ONLY_FOR_STORED_RUNS:
            continue
        default = "required"
        if name in defaults or not field.is_required():
            value = defaults.get(name, field.get_default(call_default_factory=True))
            default = "not set" if value is None else f"`{as_typed(to_jsonable_python(value))}`"
        allowed = values(field.annotation) + bounds(field.metadata)
        yield f"| `{prefix}{name}` | {allowed} | {default} | {text(field.description or '')} |"


def values(annotation):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        limits = [each for field in arguments[1:] for each in getattr(field, "metadata", ())]
        return values(arguments[0]) + bounds(limits)
    if origin is Literal:
        return ", ".join(f"`{each}`" for each in arguments)
    if origin in (Union, UnionType):
        return " or ".join(values(each) for each in arguments if each is not NoneType)
    if origin in (tuple, list):
        return f"list of {values(arguments[0])}"
    if origin is dict:
        return f"table of {values(arguments[1])}"
    return WORDS.get(annotation) or annotation.__name__


def bounds(limits):
    return "".join(
        f", {sign} {getattr(each, name)}"
        for name, sign in BOUNDS.items()
        for each in limits
        if hasattr(each, name)
    )


def text(prose):
    return " ".join(prose.split()).replace("|", r"\|").replace("*", r"\*")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
