"""What czsl promises, as lines of facts. Run this file to add new ones to the snapshot.

The facts are the commands, the parts, the settings, and the API reference's names and signatures.
Running it never removes a line. Remove one by hand: if a signature has only gained an optional
parameter, or for a change that the changelog has.
"""

import dataclasses
import inspect
import json
from pathlib import Path
from runpy import run_path

import click
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from czsl_core import get_part, resolve
from czsl_core.cli.main import cli
from czsl_core.plugins.registry import registry

SNAPSHOT = Path(__file__).with_name("public_surface.txt")
REFERENCE = run_path(str(Path(__file__).parents[2] / "docs/site/api_entries.py"))
INTERNAL_KINDS = ("callback", "check", "data-provider", "deployment")

entries = REFERENCE["entries"]


def signature(function):
    """Return the parameters and their defaults, without the annotations."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare)).replace("WindowsPath", "PosixPath")


def has_promised_constructor(cls):
    if cls.__name__ in REFERENCE["BUILT_BY_CZSL"] or issubclass(cls, BaseModel):
        return False
    return dataclasses.is_dataclass(cls) or inspect.isfunction(cls.__init__)


def class_facts(entry):
    name = entry.dotted
    cls = entry.value
    yield name + signature(cls.__init__) if has_promised_constructor(cls) else name
    for base in REFERENCE["listed_bases"](cls)[:1]:
        yield f"{name} extends {base.name}"
    if inspect.isabstract(cls):
        yield f"{name} must define ({', '.join(sorted(cls.__abstractmethods__))})"
    for member in entry.members():
        value = getattr(cls, member, None)
        if inspect.isfunction(value) or inspect.ismethod(value):
            yield f"{name}.{member}{signature(value)}"
        else:
            yield f"{name}.{member}"


def python_facts(entry):
    value = entry.value
    if isinstance(value, tuple):
        yield from (f"{entry.dotted} holds {each!r}" for each in value)
    elif isinstance(value, str | int):
        yield f"{entry.dotted} = {value!r}"
    elif entry.variable is not None:
        yield entry.dotted
    elif inspect.isclass(value):
        yield from class_facts(entry)
    else:
        yield entry.dotted + signature(value)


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
        needed = ", needed" if each.required else ""
        yield f"{name} takes {each.name} at {position}{needed}"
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


def plugin_facts(entry):
    name = f"{entry.kind} {entry.usage}"
    yield name
    loaded = entry.load()
    if hasattr(loaded, "Options"):
        yield from option_facts(f"{name} has", loaded.Options, entry.registration.defaults)
    for tuner in getattr(loaded, "brings_tuners", ()):  # It takes their options.
        yield from option_facts(f"{name} has", get_part("tuner", tuner).Options, {})


def facts():
    found = set(command_facts("czsl", cli))
    for entry in entries():
        found.update(python_facts(entry))
    for entry in registry().entries:
        if entry.package in registry().shipped and entry.kind not in INTERNAL_KINDS:
            found.update(plugin_facts(entry))
    found.update(option_facts("setting", type(resolve().config), {}))
    return found


def recorded():
    return set(SNAPSHOT.read_text("utf-8").splitlines())


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(sorted(recorded() | facts())) + "\n", "utf-8", newline="\n")
