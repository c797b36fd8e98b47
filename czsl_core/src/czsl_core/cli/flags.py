"""Flags that several commands share."""

import tomllib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, Union, get_args, get_origin

import click

from czsl_core.cli.headings import Heading, option_under
from czsl_core.common.errors import UserError, listed
from czsl_core.common.toml_text import parse_toml
from czsl_core.data.data_format import DATA_FLAGS, DataSettings
from czsl_core.plugins.hooks import Setting
from czsl_core.plugins.registry import registry

if TYPE_CHECKING:
    from czsl_core.runs.run import Run


F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
"""The click type of a file or a folder, which gives a `pathlib.Path`."""

_SPLITTING_FLAGS = (
    "split_column",
    "group_column",
    "split_seed",
    "splitter",
    "resplit",
    "held_out_pairs",
    "held_out_photos",
)
_TABLE_HEADINGS = {
    "train": Heading.TRAINING,
    "tuning": Heading.TRAINING,
    "evaluation": Heading.EVALUATION,
    "runtime": Heading.HARDWARE,
}
"""The heading of a plugin's flag, by the table of its setting."""
_METAVARS = {int: "N", float: "X", str: "NAME"}


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Return one decorator that does what these do when they are written in this order."""

    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


json_flag = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON document."
)
"""Adds `--json`, as the argument `as_json`."""


def _one_column(ctx: click.Context, param: click.Parameter, names: Sequence[str]) -> str | None:
    if len(set(names)) > 1:
        message = f"{param.opts[0]} takes one column, not {listed(names)}."
        if param.name == "attribute_column":
            message += " For several, use --attribute-columns."
        raise UserError(message)
    return names[0] if names else None


def _items(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> list[str] | None:
    if not texts:
        return None
    items = [item.strip() for text in texts for item in text.split(",")]
    return [item for item in items if item]


def _data_flag(name: str) -> Callable[[F], F]:
    """Return the flag of a field of `DataSettings`. Its value is None when it is not given."""
    field = DataSettings.model_fields[name]
    flag = "--data-format" if name == "format" else "--" + name.replace("_", "-")
    heading = Heading.SPLITTING if name in _SPLITTING_FLAGS else Heading.READING
    option = partial(option_under, heading, flag, name, help=field.description)
    if name.endswith("_column"):
        return option(metavar="NAME", multiple=True, callback=_one_column)
    if isinstance(field.default, tuple):
        return option(metavar="A,B", multiple=True, callback=_items)
    if field.annotation is bool:
        return option(is_flag=True, default=None)
    value_type = _click_type(field.annotation)
    return option(type=value_type, metavar=_METAVARS.get(value_type))


def _click_type(annotation: Any) -> Any:
    """Return bool, int, float, `PATH` or str, for a setting's type that may also allow None."""
    if get_origin(annotation) is Annotated:
        return _click_type(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        others = [each for each in get_args(annotation) if each is not NoneType]
        return _click_type(others[0]) if len(others) == 1 else str
    if annotation is Path:
        return PATH
    if annotation in (bool, int, float):
        return annotation
    return str


data_flags = together(*map(_data_flag, DATA_FLAGS))
"""Adds the flags that say how to read and split data. Each is None when it is not given."""


def parse_assignment(text: str) -> tuple[str, Any]:
    """Parse `KEY=VALUE` into (key, value). VALUE is read as TOML or, failing that, as text."""
    key, equals, value = (piece.strip() for piece in text.partition("="))
    if not equals or not key:
        raise UserError(f"'{text}' is not KEY=VALUE, as in --set train.epochs=20.")
    try:
        return key, parse_toml(f"value = {value}", f"The value of {key}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def _set_flag(heading: Heading, text: str) -> Callable[[F], F]:
    return option_under(
        heading,
        "--set",
        "overrides",
        multiple=True,
        metavar="KEY=VALUE",
        callback=lambda ctx, param, texts: dict(map(parse_assignment, texts)),
        help=f"{text} Can be repeated.",
    )


def _plugin_flag(heading: Heading) -> Callable[[F], F]:
    text = "Load the parts that this Python file defines. Can be repeated."
    return option_under(
        heading, "--plugin", "plugins", multiple=True, type=PATH, metavar="FILE", help=text
    )


def _device_flags(heading: Heading) -> Callable[[F], F]:
    return together(
        option_under(
            heading,
            "--device",
            metavar="NAME",
            help="Where to compute: cpu, cuda, cuda:N or mps. The default, auto, takes a GPU if "
            "there is one.",
        ),
        option_under(
            heading,
            "--precision",
            metavar="NAME",
            help="The number format: fp32, bf16, fp16 or int8. With auto, it is chosen for the "
            "device.",
        ),
    )


set_flag: Callable[[Any], Any] = _set_flag(Heading.GENERAL, "Change a setting by its key.")
"""Adds `--set`, as the dict `overrides`."""
plugin_flag: Callable[[Any], Any] = _plugin_flag(Heading.GENERAL)
"""Adds `--plugin`, as the tuple of paths `plugins`."""

_part = partial(option_under, Heading.PARTS, metavar="NAME")
_training = partial(option_under, Heading.TRAINING)
_evaluation = partial(option_under, Heading.EVALUATION)

evaluation_flags = together(
    _evaluation(
        "--evaluator",
        multiple=True,
        metavar="NAME",
        help="Also compute this evaluator's metrics. Can be repeated.",
    ),
    _evaluation(
        "--top-k",
        type=int,
        metavar="K",
        help="Count a photo as right if its true pair is among its K best-scoring pairs.",
    ),
    _evaluation(
        "--feasibility/--no-feasibility",
        default=None,
        help="Also score the open world (every attribute with every object) after removing the "
        "pairs that a filter finds implausible.",
    ),
    _evaluation(
        "--filter",
        metavar="NAME",
        help="The part that rates how plausible each pair is. Implies --feasibility.",
    ),
    _evaluation(
        "--adaptation",
        metavar="NAME",
        help="Also score with this method of test-time adaptation, which uses no labels.",
    ),
)

_part_flags = together(
    _part("--backbone", help="The pretrained network that turns a photo into features."),
    _part("--encoder", help="Turns those features into attribute, object and pair embeddings."),
    _part(
        "--composer",
        help="Combines a photo's attribute and object embeddings into a pair embedding. Give "
        "`none` for no composer.",
    ),
    _part("--labels", help="The label encoder, which embeds attributes, objects and pairs."),
    _part("--words", help="The source of word vectors, if the labels or the filter use any."),
    _part("--scorer", help="Compares a photo's embeddings with the labels' to score each pair."),
    _part(
        "--score-term",
        multiple=True,
        help="Add an extra term to each pair's score. Can be repeated.",
    ),
    _part(
        "--augmenter",
        multiple=True,
        help="Synthesises extra training samples. Replaces the recipe's augmenters; give `none` "
        "for no augmenter. Can be repeated.",
    ),
    _part("--loss", multiple=True, help="Add a loss to the recipe's losses. Can be repeated."),
    _part(
        "--debiaser",
        help="Corrects training for the imbalance between frequent and rare labels. Give `none` "
        "for no debiaser.",
    ),
    _part(
        "--tuner",
        multiple=True,
        help="Add trainable modules, such as adapters, to the backbone. Can be repeated.",
    ),
)

_core_run_flags = together(
    click.option(
        "--data",
        type=PATH,
        help="Your labelled photos: a table, or a folder. By default, the built-in demo set.",
    ),
    click.option(
        "--recipe",
        metavar="NAME",
        help="The method and its settings: a name from `czsl recipes`, a TOML file, or a run's "
        "folder. Other flags override it.",
    ),
    _set_flag(Heading.GENERAL, "Change any setting, as in --set train.batch_size=64."),
    plugin_flag,
    _part_flags,
    _training(
        "--epochs",
        type=int,
        metavar="N",
        help="How many epochs to train for. With 0, evaluate without training.",
    ),
    _training(
        "--seed",
        type=int,
        metavar="N",
        help="The random seed of training. The split has its own, --split-seed.",
    ),
    _training(
        "--image-size",
        metavar="PIXELS",
        help="Resize photos to this size: a square's side, as in 128, or WIDTHxHEIGHT, as in "
        "128x96.",
    ),
    evaluation_flags,
    data_flags,
    _device_flags(Heading.HARDWARE),
)


def run_flags(function: F) -> F:
    """Add the flags that `czsl run` and `czsl sweep` share, including those of plugins."""
    added = [setting_option(each) for each in registry().flags().values() if each.in_sweeps]
    return together(_core_run_flags, *added)(function)


def setting_option(setting: Setting) -> Callable[[F], F]:
    """Return the decorator that adds a plugin's flag. Its value is None when it is not given."""
    value_type = _click_type(setting.type)
    flag = str(setting.flag)
    if value_type is bool:
        flag += f"/--no-{flag.removeprefix('--')}"
    table = setting.key.partition(".")[0]
    return option_under(
        _TABLE_HEADINGS.get(table, Heading.PLUGINS),
        flag,
        setting.keyword,
        type=value_type,
        metavar=_METAVARS.get(value_type),
        default=None,
        help=setting.help,
    )


loading_flags = together(
    option_under(
        Heading.LOADING,
        "--backbone",
        metavar="NAME",
        help="Where the backbone's weights are now, if they have moved since training.",
    ),
    _device_flags(Heading.LOADING),
    _set_flag(Heading.LOADING, "Change a setting by its key, as in --set runtime.workers=4."),
    _plugin_flag(Heading.LOADING),
)
"""Adds the flags of a command that opens a finished run. Pass their values to `open_run`."""


def open_run(path: Path, flags: dict[str, Any]) -> "Run":
    """Load the run in `path` with the values of `loading_flags`, which it removes from `flags`."""
    from czsl_core.api import load_run

    names = ("backbone", "device", "precision", "overrides", "plugins")
    return load_run(path, **{name: flags.pop(name) for name in names})
