import logging
from pathlib import Path
from typing import Any

import click

from czsl_core import cli

logger = logging.getLogger(__name__)


@click.command("report")
@click.argument("run", type=cli.PATH)
@click.option(
    "--out", type=cli.PATH, metavar="FILE", help="Unset, report.html in the run's folder."
)
@click.option("--split", type=click.Choice(["val", "test"]), help="Unset, test if it was scored.")
@click.option(
    "--object", "objects", multiple=True, metavar="NAME", help="Feature it, not the commonest."
)
@click.option("--photos", type=cli.PATH, metavar="FOLDER", help="Where the run's photos are now.")
@cli.loading_flags
@cli.json_flag
def command(run: Path, as_json: bool, **flags: Any) -> None:
    """Write a run's metrics, plots and photos as one HTML file that works offline."""
    from czsl_report.writing import write_report

    report = write_report(run, **flags)
    for name, reason in report.missing.items():
        logger.warning(f"The section '{name}' is missing. {reason}")
    if as_json:
        cli.print_json({**vars(report), "path": str(report.path)})
    else:
        cli.console.print(f"The report is {report.path}", soft_wrap=True)
