import shlex
from pathlib import Path

import click

from czsl_core.cli.flags import PATH
from czsl_core.cli.output import echo
from czsl_core.hooks import KINDS


@click.command("new-plugin")
@click.argument("name", type=PATH)
@click.option("--kind", required=True, metavar="KIND", help=f"One of: {', '.join(KINDS)}.")
def command(name: Path, kind: str) -> None:
    """Write a package with one small working part, into the new folder NAME."""
    from czsl_core.templates.writing import write_plugin

    commands = write_plugin(name, kind)
    echo(f"Wrote {name}. Next:\n\ncd {shlex.quote(str(name))}\n{commands}")
