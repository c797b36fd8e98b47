"""Flags that several commands share."""

import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, Union, get_args, get_origin

import click

from czsl_core.common.errors import UserError, listed
from czsl_core.common.toml_text import parse_toml
from czsl_core.data.data_format import DATA_FLAGS, DataSettings
from czsl_core.plugins.hooks import Setting
from czsl_core.plugins.registry import registry

if TYPE_CHECKING:
    from czsl_core.runs.run import Run


F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def _one_column(ctx: click.Context, param: click.Parameter, names: Sequence[str]) -> str | None:
    if len(set(names)) > 1:
        advice = " For several, use --attribute-columns." * (param.name == "attribute_column")
        raise UserError(f"{param.opts[0]} takes one column, not {listed(names)}.{advice}")
    return names[0] if names else None


def _items(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> list[str] | None:
    items = [item.strip() for each in texts for item in each.split(",")]
    return [item for item in items if item] if texts else None


def _data_flag(name: str) -> Callable[[F], F]:
    """Return the flag of a field of `DataSettings`. Its value is None when it is not given."""
    field = DataSettings.model_fields[name]
    flag = "--data-format" if name == "format" else "--" + name.replace("_", "-")
    if name.endswith("_column") or isinstance(field.default, tuple):
        parse, metavar = (_one_column, "C") if name.endswith("_column") else (_items, "A,B")
        text = field.description
        return click.option(flag, metavar=metavar, multiple=True, callback=parse, help=text)
    if field.annotation is bool:
        return click.option(flag, is_flag=True, default=None, help=field.description)
    return click.option(flag, name, type=_click_type(field.annotation), help=field.description)


def _click_type(annotation: Any) -> Any:
    """Return bool, int, float, `PATH` or str, for a setting's type that may also allow None."""
    if get_origin(annotation) is Annotated:
        return _click_type(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        others = [each for each in get_args(annotation) if each is not NoneType]
        return _click_type(others[0]) if len(others) == 1 else str
    return PATH if annotation is Path else annotation if annotation in (bool, int, float) else str


data_flags = together(*map(_data_flag, DATA_FLAGS))


def parse_assignment(text: str) -> tuple[str, Any]:
    """Parse `KEY=VALUE` into (key, value). VALUE is read as TOML or, failing that, as text."""
    key, equals, value = (piece.strip() for piece in text.partition("="))
    if not equals or not key:
        raise UserError(f"'{text}' is not KEY=VALUE, as in --set train.epochs=20.")
    try:
        return key, parse_toml(f"value = {value}", f"The value of {key}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


set_flag = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="K=V",
    callback=lambda ctx, param, texts: dict(map(parse_assignment, texts)),
    help="Any setting.",
)
plugin_flag = click.option(
    "--plugin", "plugins", multiple=True, type=PATH, metavar="FILE", help="A Python file of parts."
)
device_flags = together(
    click.option("--device", metavar="D", help="auto, cpu, cuda, cuda:N or mps."),
    click.option("--precision", metavar="P", help="auto, fp32, bf16, fp16 or int8."),
)
evaluation_flags = together(
    click.option("--evaluator", multiple=True, metavar="V", help="Adds to the recipe's."),
    click.option("--top-k", type=int, metavar="K", help="A photo is right within its best K."),
    click.option(
        "--feasibility/--no-feasibility",
        default=None,
        help="Also score the open world without its implausible pairs.",
    ),
    click.option("--filter", metavar="F", help="What rates the pairs for --feasibility."),
    click.option("--adaptation", metavar="A", help="Also score while adapting to the photos."),
    click.option("--words", metavar="W", help="The source of word vectors."),
)

_core_run_flags = together(
    click.option("--data", type=PATH, help="A table or a folder of photos. Without it, the demo."),
    click.option("--recipe", metavar="R", help="A name from `czsl recipes`, or a TOML file."),
    click.option("--backbone", metavar="B", help="See `czsl plugins` for the names of parts."),
    click.option("--encoder", metavar="E"),
    click.option("--tuner", multiple=True, metavar="T", help="Adds modules to the backbone."),
    click.option("--composer", metavar="C", help="`none` for none."),
    click.option("--labels", metavar="L"),
    click.option("--scorer", metavar="S"),
    click.option("--augmenter", multiple=True, metavar="A", help="Replaces the recipe's; `none`."),
    click.option("--loss", multiple=True, metavar="L", help="Adds to the recipe's."),
    click.option("--debiaser", metavar="D", help="`none` for none."),
    click.option("--score-term", multiple=True, metavar="T", help="Adds to the recipe's."),
    evaluation_flags,
    click.option("--epochs", type=int, metavar="N", help="0 evaluates without training."),
    click.option("--seed", type=int, metavar="N", help="Of the training, not of the split."),
    click.option("--image-size", metavar="PX", help="A square's side, or WIDTHxHEIGHT: 128x96."),
    device_flags,
    set_flag,
    plugin_flag,
    data_flags,
)


def run_flags(function: F) -> F:
    """Add the flags of `czsl run` that a sweep has too, those of plugins among them."""
    options = (setting_option(each) for each in registry().flags().values() if each.in_sweeps)
    return together(_core_run_flags, *options)(function)


def setting_option(setting: Setting) -> Callable[[F], F]:
    """Return the decorator that adds a plugin's flag. Its value is None when it is not given."""
    kind, flag = _click_type(setting.type), str(setting.flag)
    names = f"{flag}/--no-{flag[2:]}" if kind is bool else flag
    return click.option(names, setting.keyword, type=kind, default=None, help=setting.help)


loading_flags = together(
    click.option("--backbone", metavar="B", help="Where the run's backbone weights are now."),
    device_flags,
    set_flag,
    plugin_flag,
)


def open_run(path: Path, flags: dict[str, Any]) -> "Run":
    """Load a run, taking the values of `loading_flags` out of `flags`."""
    from czsl_core.api import load_run

    names = ("backbone", "device", "precision", "overrides", "plugins")
    return load_run(path, **{name: flags.pop(name) for name in names})
