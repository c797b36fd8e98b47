from pathlib import Path

import click

from czsl_core import cli, utils
from czsl_tools.templates.writing import TEMPLATE_KINDS


@click.command("new-plugin")
@click.argument("name", type=cli.PATH)
@click.option("--kind", required=True, metavar="KIND", help=f"One of: {', '.join(TEMPLATE_KINDS)}.")
def command(name: Path, kind: str) -> None:
    """Write a package with one small working part, into the new folder NAME."""
    from czsl_tools.templates.writing import write_plugin

    commands = write_plugin(name, kind)
    cli.echo(f"Wrote {name}. Next:\n\ncd {utils.shell_words(name)}\n{commands}")
