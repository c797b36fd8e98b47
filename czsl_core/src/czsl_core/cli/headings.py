"""Help pages that list a command's options under headings."""

import copy
from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


class Heading(Enum):
    """The headings of a help page, in their order."""

    GENERAL = "Options"
    PARTS = "Parts of the model (`czsl plugins` lists their names)"
    TRAINING = "Training"
    EVALUATION = "Evaluation"
    LOADING = "Loading the run"
    READING = "Reading the data"
    SPLITTING = "Splitting the data"
    HARDWARE = "Hardware"
    PLUGINS = "Added by plugins"


class _HeadedOption(click.Option):
    def __init__(self, *arguments: Any, heading: Heading, **attributes: Any) -> None:
        super().__init__(*arguments, **attributes)
        self.heading = heading


class _HeadedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[Heading, list[tuple[str, str]]] = {heading: [] for heading in Heading}
        for parameter in self.get_params(ctx):
            row = parameter.get_help_record(ctx)
            if isinstance(parameter, click.Option) and row is not None:
                rows[getattr(parameter, "heading", Heading.GENERAL)].append(row)
        for heading in Heading:
            if rows[heading]:
                with formatter.section(heading.value):
                    formatter.write_dl(rows[heading], col_max=24)


def option_under(heading: Heading, *names: str, **attributes: Any) -> Callable[[F], F]:
    """Return `click.option(*names, **attributes)`, which the help page lists under `heading`."""
    return click.option(*names, cls=_HeadedOption, heading=heading, **attributes)


def with_headings(command: click.Command) -> click.Command:
    """Return a copy of a command, or of a group of them, whose help pages have headings.

    Plugins define plain click commands. One of another class keeps that class's help page.
    """
    command = copy.copy(command)
    if isinstance(command, click.Group):
        command.commands = {name: with_headings(each) for name, each in command.commands.items()}
    elif type(command) is click.Command:
        command.__class__ = _HeadedCommand
    return command
