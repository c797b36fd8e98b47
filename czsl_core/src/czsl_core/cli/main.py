"""The command group, and the exit statuses."""

import errno
import importlib
import pkgutil
import signal
import sys
from importlib import metadata
from types import FrameType
from typing import Any, NoReturn

import click

from czsl_core.cli import commands
from czsl_core.cli.output import set_up_streams
from czsl_core.console import printable
from czsl_core.errors import UserError

# The state of the disk or of a path, which any library may be the first to meet.
_USERS_TO_MEND = {
    *(errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES),
    *(errno.ELOOP, errno.ENAMETOOLONG),
}


class _Mistake(click.ClickException):
    exit_code = 2


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise _Mistake(printable(str(error))) from error
        except OSError as error:
            if error.errno not in _USERS_TO_MEND:
                raise
            place = f": {error.filename}" if error.filename else ""
            raise _Mistake(printable(f"{error.strerror}{place}.")) from error


def installed_version() -> str:
    """Return the version of the bundle or of the core alone, whichever is installed."""
    points = metadata.entry_points(group="czsl", name="czsl_core")
    return next((point.dist.version for point in points if point.dist), "unknown")


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(message="czsl %(version)s", version=installed_version())
def cli() -> None:
    """Train and evaluate compositional zero-shot models made of exchangeable parts."""


for _module in pkgutil.iter_modules(commands.__path__):
    cli.add_command(importlib.import_module(f"{commands.__name__}.{_module.name}").command)


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    raise KeyboardInterrupt


def main() -> None:
    signal.signal(signal.SIGTERM, _interrupt)
    set_up_streams()
    try:
        cli(prog_name="czsl")
    except UserError as error:  # From printing the help.
        sys.exit(f"Error: {error}")
