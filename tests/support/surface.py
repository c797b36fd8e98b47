"""What the manual promises, as lines of facts. Run this file to add new ones to the snapshot.

It never removes a line. Remove one by hand only for a change that the changelog has.
"""

import dataclasses
import functools
import inspect
import json
import re
from importlib import import_module, util
from pathlib import Path

import click
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from czsl_core import get_part
from czsl_core.cli.main import cli
from czsl_core.plugins.registry import registry

SNAPSHOT = Path(__file__).with_name("public_surface.txt")
MODULES = (
    *("czsl_core", "czsl_core.testing", "czsl_core.cli", "czsl_core.utils"),
    *("czsl_data", "czsl_deploy", "czsl_export", "czsl_report", "czsl_tools"),
)
BUILT_BY_CZSL = ("Run", "Step", "Evidence", "Job", "Model", "Runtime", "EvaluationLoop")
"""Their constructors are not offered."""
INTERNAL_KINDS = ("callback", "check", "data-provider", "deployment")


@functools.cache
def documented():
    """Return every word that the README and the manual show as code."""
    root = Path(__file__).parents[2]
    pages = [root / "README.md", *(e for e in root.glob("docs/*.md") if e.stem != "options")]
    code = (re.findall(r"```.*?```|`[^`]+`", page.read_text("utf-8"), re.S) for page in pages)
    return set(re.findall(r"\w+", " ".join(span for spans in code for span in spans)))


def exports():
    """Yield the dotted name and the value of everything that a public module exports."""
    for module in (import_module(name) for name in MODULES if util.find_spec(name)):
        for name in getattr(module, "__all__", ()):
            yield f"{module.__name__}.{name}", getattr(module, name)


def members(cls):
    """Return the public members that czsl's own classes give `cls`, by name."""
    found = {}
    for base in (each for each in reversed(cls.__mro__) if each.__module__.startswith("czsl_")):
        assigned = re.findall(r"self\.(\w+)(?=[\w., ]*(?:: [^=\n]+)? = )", inspect.getsource(base))
        found |= dict.fromkeys([*assigned, *vars(base).get("__annotations__", ())]) | {**vars(base)}
    return {k: v for k, v in found.items() if not k.startswith(("_", "model_")) or k == "__call__"}


def call_facts(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    gathering = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
    needed = [p.name for p in parameters if p.default is p.empty and p.kind not in gathering]
    yield f"{name} needs ({', '.join(needed)})"
    for position, each in enumerate(parameters):
        place = f" at {position}" if each.kind == each.POSITIONAL_OR_KEYWORD else ""
        default = "" if each.default is each.empty else f" = {each.default!r}"
        yield f"{name} takes {each.name}{place}{default.replace('WindowsPath', 'PosixPath')}"


def class_facts(name, cls, is_shown):
    if issubclass(cls, BaseModel):
        yield from option_facts(f"{name} has", cls, {})
    elif (dataclasses.is_dataclass(cls) or inspect.isfunction(cls.__init__)) and (
        cls.__name__ not in BUILT_BY_CZSL and cls.__init__.__module__.startswith("czsl_")
    ):
        yield from call_facts(name, cls)
    yield f"{name} must define ({', '.join(sorted(getattr(cls, '__abstractmethods__', ())))})"
    for member, value in members(cls).items():
        if not is_shown(member):
            continue
        yield f"{name}.{member}"
        if inspect.isfunction(value) or isinstance(value, classmethod | staticmethod):
            yield from call_facts(f"{name}.{member}", getattr(cls, member))


def option_facts(prefix, schema, defaults):
    for name, field in schema.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from option_facts(f"{prefix} {name}", type(field.default), {})
            continue
        own = None if field.is_required() else field.get_default(call_default_factory=True)
        yield f"{prefix} {name} = {json.dumps(to_jsonable_python(defaults.get(name, own)))}"


def command_facts(name, command):
    yield name
    for position, each in enumerate(p for p in command.params if isinstance(p, click.Argument)):
        yield f"{name} takes {each.name} at {position}{', needed' * each.required}"
    options = [each for each in command.params if isinstance(each, click.Option)]
    yield f"{name} needs ({', '.join(each.opts[0] for each in options if each.required)})"
    for each in options:
        value = "" if each.is_flag else " VALUE"
        default = f" = {each.default}" if type(each.default) is int else ""
        yield from (f"{name} {flag}{value}{default}" for flag in (*each.opts, *each.secondary_opts))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for sub in command.list_commands(context):
            yield from command_facts(f"{name} {sub}", command.get_command(context, sub))


def facts(is_shown=lambda name: name in documented()):
    """Return the facts of all commands and settings, and of the Python names that are shown."""
    found = list(command_facts("czsl", cli))
    for name, value in exports():
        if not is_shown(name.rpartition(".")[2]):
            continue
        found.append(name)
        if inspect.isclass(value):
            found += class_facts(name, value, is_shown)
        elif inspect.isfunction(value):
            found += call_facts(name, value)
        elif isinstance(value, tuple):
            found += [f"{name} holds {each!r}" for each in value]
        elif isinstance(value, str | int):
            found.append(f"{name} = {value!r}")
    for entry in registry().entries:
        if entry.package in registry().shipped and entry.kind not in INTERNAL_KINDS:
            found.append(name := f"{entry.kind} {entry.usage}")
            if schema := getattr(entry.load(), "Options", None):
                found += option_facts(f"{name} has", schema, entry.registration.defaults)
            for tuner in getattr(entry.load(), "brings_tuners", ()):  # It takes their options.
                found += option_facts(f"{name} has", get_part("tuner", tuner).Options, {})
    from czsl_core import resolve

    found += option_facts("setting", type(resolve().config), {})
    return set(found)


def recorded():
    return set(SNAPSHOT.read_text("utf-8").splitlines())


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(sorted(recorded() | facts())) + "\n", "utf-8", newline="\n")
