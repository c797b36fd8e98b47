"""Flags that several commands share, and the printing of results."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from czsl_core.console import say

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def _last_column(ctx: click.Context, param: click.Parameter, names: Sequence[str]) -> str | None:
    if dropped := [f"'{name}'" for name in dict.fromkeys(names) if name != names[-1]]:
        say(
            f"Warning: {param.opts[0]} takes one column. Using '{names[-1]}', and dropping "
            f"{', '.join(dropped)}."
        )
    return names[-1] if names else None


def _column_flag(role: str, text: str) -> Callable[[F], F]:
    flag = f"--{role}-column"
    return click.option(flag, metavar="C", multiple=True, callback=_last_column, help=text)


# Each is named after its field of `DataSettings`, and is None when not given.
data_flags = together(
    _column_flag("image", "The table's column of photo paths."),
    _column_flag("attribute", "The table's column of attributes."),
    _column_flag("object", "The table's column of objects."),
    _column_flag("split", "The table's column of train, val, test."),
    _column_flag("group", "Rows with one value stay in one split."),
    click.option("--sheet", metavar="NAME", help="The workbook's sheet that holds the table."),
    click.option("--encoding", metavar="NAME", help="Of a table that is not Unicode: cp1252."),
    click.option("--data-format", "format", metavar="F", help="Read the data in this format."),
    click.option("--split-seed", type=int, metavar="N", help="Seeds the split of unsplit data."),
    click.option("--resplit", is_flag=True, default=None, help="Replace the data's own split."),
    click.option(
        "--held-out-pairs",
        type=float,
        metavar="SHARE",
        help="Of all pairs, unseen in a drawn split (0.2).",
    ),
    click.option(
        "--held-out-photos",
        type=float,
        metavar="SHARE",
        help="Of seen pairs' photos, for val and test (0.2).",
    ),
    click.option(
        "--skip-bad-photos",
        is_flag=True,
        default=None,
        help="Go on without missing or corrupt photos.",
    ),
)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))
