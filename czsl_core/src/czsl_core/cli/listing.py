"""Listings of the registered parts and their options, as data and as tables."""

import inspect
import json
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from czsl_core.cli.output import console
from czsl_core.common.errors import UserError, did_you_mean
from czsl_core.plugins.hooks import KINDS, PART_KINDS
from czsl_core.plugins.registry import Entry, registry

_PURPOSES = {
    "backbone": "the pretrained network that turns a photo into features",
    "words": "the source of word vectors",
    "labels": "embeds attributes, objects and pairs",
    "encoder": "turns a photo's features into attribute, object and pair embeddings",
    "tuner": "adds trainable modules to the backbone",
    "composer": "combines an attribute and an object embedding into a pair embedding",
    "scorer": "compares a photo's embeddings with the labels' to score each pair",
    "augmenter": "synthesises extra training samples",
    "loss": "a term of the training objective",
    "debiaser": "corrects for the imbalance between frequent and rare labels",
    "score_term": "an extra term in each pair's score",
    "evaluator": "computes metrics",
    "filter": "rates how plausible each pair is, for the open world",
    "adaptation": "adapts the scores at test time, without labels",
}


def entries_named(name: str) -> list[Entry]:
    """Return the registry entries of any kind that have this name, or raise `UserError`."""
    found = [entry for kind in KINDS for entry in registry().named(kind, name.partition(":")[0])]
    if not found:
        known = (entry.name for entry in registry().entries)
        raise UserError(f"Nothing is registered as '{name}'. {did_you_mean(name, known)}")
    return found


def describe(entry: Entry) -> dict[str, Any]:
    """Return an entry's registration details, without importing the part."""
    return {
        "kind": entry.kind,
        "name": entry.name,
        "package": entry.package,
        "version": entry.version,
        "usage": entry.usage,
        "summary": entry.registration.summary,
    }


def details(entry: Entry) -> dict[str, Any]:
    """Import an entry, and return its registration details with its docstring and options."""
    from pydantic_core import to_jsonable_python

    target = entry.load()
    fields = target.Options.model_fields if hasattr(target, "Options") else {}
    options = {}
    for name, field in fields.items():
        if name in entry.registration.defaults:
            default = entry.registration.defaults[name]
        elif field.is_required():
            default = None
        else:
            default = field.get_default(call_default_factory=True)
        description = field.description or ""
        options[name] = {"default": to_jsonable_python(default), "description": description}
    text = ""
    if callable(target):
        text = inspect.getdoc(target) or ""
    paper = getattr(target, "paper", "")
    return {**describe(entry), "description": text, "paper": paper, "options": options}


def as_typed(default: Any) -> str:
    """Format a value as `--set` takes it."""
    return "none" if default is None else json.dumps(default, ensure_ascii=False)


def show_parts() -> None:
    """Print the names of the model's parts, kind by kind, and how to see more."""
    for kind in PART_KINDS:
        names = [_as_flag_value(entry) for entry in registry().of_kind(kind)]
        console.print(Text.assemble((kind, "bold"), f": {_PURPOSES[kind]}"))
        text = ", ".join(sorted(names)) or "None is installed."
        for line in textwrap.wrap(text, console.width - 4, break_on_hyphens=False):
            console.print(f"    {line}")
    others = [kind for kind in KINDS if kind not in PART_KINDS and registry().of_kind(kind)]
    console.print(
        "\nChoose a part with its kind's flag, as in `czsl run --composer sum`. For more:\n"
        "    czsl plugins KIND    describes each part of one kind\n"
        "    czsl plugins NAME    shows one part's options\n"
        "    czsl plugins --all   describes everything that is installed\n"
        f"The other kinds are: {', '.join(others)}."
    )


def _as_flag_value(entry: Entry) -> str:
    return f"{entry.spec}:NAME" if entry.registration.argument else entry.spec


def show_entries(entries: Iterable[Entry]) -> None:
    """Print a table with each entry's kind, name, package and summary."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in ("Kind", "Name", "Package", "Summary"):
        table.add_column(title, no_wrap=title != "Summary")
    for entry in entries:
        table.add_row(entry.kind, entry.usage, entry.package, entry.registration.summary)
    console.print(table)


def show_details(parts: Sequence[dict[str, Any]]) -> None:
    """Print what `details` returned for each part."""
    for part in parts:
        console.print("{kind} {usage}, from {package} {version}".format_map(part), style="bold")
        console.print(part["description"] or part["summary"], soft_wrap=True)
        if part["paper"]:
            console.print(f"Paper: {part['paper']}")
        if part["options"]:
            table = Table("Option", "Default", "Meaning", box=box.SIMPLE_HEAD, pad_edge=False)
            for name, option in part["options"].items():
                table.add_row(name, as_typed(option["default"]), option["description"])
            console.print(table)
            console.print("Set one with --set {kind}.{name}.OPTION=VALUE".format_map(part))
        console.print()
