"""The command group, and the exit statuses."""

import errno
import itertools
import signal
import sys
from importlib import metadata
from typing import Any

import click

from czsl_core.cli.flags import setting_option
from czsl_core.cli.headings import with_headings
from czsl_core.cli.output import logging_to_terminal, set_up_streams
from czsl_core.common.errors import UserError
from czsl_core.common.names import printable
from czsl_core.plugins.local import add_plugins
from czsl_core.plugins.registry import Entry, registry
from czsl_core.plugins.shipped import package_not_found

# Disk and path errors that the user can fix. Any library may be the first to raise one.
_USER_ERRNOS = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EFBIG,
    errno.EROFS,
    errno.EACCES,
    errno.ELOOP,
    errno.ENAMETOOLONG,
}


class _UserErrorExit(click.ClickException):
    exit_code = 2


class _Group(click.Group):
    """A group of the registered commands. Each is imported only when it is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(map(_command_name, registry().of_kind("command")))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name in self.commands:
            return with_headings(self.commands[cmd_name])
        spec = registry().qualify_name("czsl_core", "command", cmd_name)
        entry = registry().find("command", spec)
        command = entry.load()
        if not isinstance(command, click.Command):
            raise UserError(
                f"The command '{entry.name}' of {entry.package} must be a click.Command."
            )
        return with_headings(command)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            _add_flags_of_plugin_files(command, rest, is_sweep=name != "run")
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = [(_command_name(e), e.registration.summary) for e in registry().of_kind("command")]
        with formatter.section("Commands"):
            formatter.write_dl(sorted(rows))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with logging_to_terminal({entry.package for entry in registry().entries}):
                return super().invoke(ctx)
        except UserError as error:
            raise _UserErrorExit(printable(str(error))) from error
        except OSError as error:
            if error.errno not in _USER_ERRNOS:
                raise
            message = str(error.strerror)
            if error.filename:
                message += f": {error.filename}"
            raise _UserErrorExit(printable(f"{message}.")) from error
        except ModuleNotFoundError as error:  # Commands put off their imports until they run.
            package = package_not_found(error)
            if package is None:
                raise
            who = f"The command '{ctx.invoked_subcommand}'"
            raise _UserErrorExit(str(registry().missing_package(package, who))) from error


def _add_flags_of_plugin_files(
    command: click.Command, arguments: list[str], is_sweep: bool
) -> None:
    """Give a command that takes a recipe the flags that its `--plugin` files add."""
    known = {flag for parameter in command.params for flag in parameter.opts}
    if not {"--recipe", "--plugin"} <= known:
        return
    words = []
    for argument in arguments:
        if argument.startswith("--"):
            words += argument.split("=", 1)
        else:
            words.append(argument)
    if any(word.startswith("--") and word not in known for word in words):
        add_plugins([file for flag, file in itertools.pairwise(words) if flag == "--plugin"])
    command.params = list(command.params)  # The command is a copy, which shares this list.
    for setting in registry().flags().values():
        if setting.flag not in known and (setting.in_sweeps or not is_sweep):
            setting_option(setting)(command)


def _command_name(entry: Entry) -> str:
    """Return what to type for a command. czsl's own keep their names when others use them too."""
    meant = registry().qualify_name("czsl_core", "command", entry.name)
    return entry.name if meant == entry.spec else entry.spec


def installed_version() -> str:
    """Return the version of the bundle or of the core alone, whichever is installed."""
    points = metadata.entry_points(group="czsl", name="czsl_core")
    return next((point.dist.version for point in points if point.dist), "unknown")


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(message="czsl %(version)s", version=installed_version())
def cli() -> None:
    """Train and evaluate compositional zero-shot models made of exchangeable parts."""


def main() -> None:
    """Run the `czsl` command."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    set_up_streams()
    try:
        cli(prog_name="czsl")
    except UserError as error:  # From printing the help.
        sys.exit(f"Error: {error}")
