from pathlib import Path
from typing import Any

import click

from czsl_core.cli.flags import PATH, json_flag, print_json
from czsl_core.cli.run_flags import loading_flags
from czsl_core.console import results, say


@click.command("report")
@click.argument("run", type=PATH)
@click.option("--out", type=PATH, metavar="FILE", help="Unset, report.html in the run's folder.")
@click.option("--split", type=click.Choice(["val", "test"]), help="Unset, test if it was scored.")
@click.option(
    "--object", "objects", multiple=True, metavar="NAME", help="Feature it, not the commonest."
)
@click.option("--photos", type=PATH, metavar="FOLDER", help="Where the run's photos are now.")
@loading_flags
@json_flag
def command(run: Path, as_json: bool, **flags: Any) -> None:
    """Write a run's figures, plots and photos as one HTML file that works offline."""
    from czsl_core.report.writing import write_report

    report = write_report(run, **flags)
    for name, reason in report.missing.items():
        say(f"Warning: the section '{name}' is missing. {reason}")
    if as_json:
        print_json({**vars(report), "path": str(report.path)})
    else:
        results.print(f"The report is {report.path}", soft_wrap=True)
