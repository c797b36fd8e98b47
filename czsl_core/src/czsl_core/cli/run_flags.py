"""The flags that choose a run's settings, and those that open a stored run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from czsl_core.cli.flags import PATH, data_flags, together

if TYPE_CHECKING:
    from czsl_core.runs.run import Run


def _overrides(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> dict[str, Any]:
    if not texts:
        return {}
    from czsl_core.settings.layers import parse_assignment

    return dict(map(parse_assignment, texts))


set_flag = click.option(
    "--set", "overrides", multiple=True, metavar="K=V", callback=_overrides, help="Any setting."
)
plugin_flag = click.option(
    "--plugin", "plugins", multiple=True, type=PATH, metavar="FILE", help="A Python file of parts."
)
device_flags = together(
    click.option("--device", metavar="D", help="auto, cpu, cuda, cuda:N or mps."),
    click.option("--precision", metavar="P", help="fp32, bf16 or fp16."),
)
evaluation_flags = together(
    click.option("--evaluator", multiple=True, metavar="V", help="Adds to the recipe's."),
    click.option("--top-k", type=int, metavar="K", help="A photo is right within its best K."),
    click.option(
        "--feasibility/--no-feasibility",
        default=None,
        help="Also score the open world without its implausible pairs.",
    ),
    click.option("--words", metavar="W", help="The source of word vectors."),
)

run_flags = together(
    click.option("--data", type=PATH, help="A table or a folder of photos. Without it, the demo."),
    click.option("--recipe", metavar="R", help="A name from `czsl recipes`, or a TOML file."),
    click.option("--backbone", metavar="B", help="See `czsl plugins` for the names of parts."),
    click.option("--encoder", metavar="E"),
    click.option("--composer", metavar="C", help="`none` for none."),
    click.option("--labels", metavar="L"),
    click.option("--scorer", metavar="S"),
    click.option("--augmenter", multiple=True, metavar="A", help="Replaces the recipe's; `none`."),
    click.option("--loss", multiple=True, metavar="L", help="Adds to the recipe's."),
    click.option("--debiaser", metavar="D", help="`none` for none."),
    evaluation_flags,
    click.option("--epochs", type=int, metavar="N", help="0 evaluates without training."),
    click.option("--seed", type=int, metavar="N", help="Of the training, not of the split."),
    click.option("--image-size", metavar="PX", help="A square's side, or WIDTHxHEIGHT: 128x96."),
    device_flags,
    set_flag,
    plugin_flag,
    data_flags,
)

loading_flags = together(
    click.option("--backbone", metavar="B", help="Where the run's backbone weights are now."),
    device_flags,
    set_flag,
    plugin_flag,
)


def open_run(path: Any, flags: dict[str, Any]) -> "Run":
    """Takes `loading_flags` out of `flags`."""
    from czsl_core.api import load_run

    names = ("backbone", "device", "precision", "overrides", "plugins")
    return load_run(path, **{name: flags.pop(name) for name in names})
