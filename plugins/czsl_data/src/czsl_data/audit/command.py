"""The command `czsl audit`."""

from pathlib import Path
from typing import Any

import click
from rich import box
from rich.table import Table

from czsl_core import cli

_SHOWN = 20


@click.command("audit")
@click.argument("run", type=cli.PATH)
@click.option("--csv", type=cli.PATH, metavar="FILE", help="Write a sheet to correct.")
@click.option("--folds", default=3, metavar="K", help="How many models judge the photos (3).")
@click.option("--data", type=cli.PATH, help="Where the run's photos are now, if they have moved.")
@cli.loading_flags
@cli.json_flag
def command(run: Path, as_json: bool, **flags: Any) -> None:
    """List the photos whose labels are most likely wrong.

    Each is judged by a model of the run's settings that did not train on it.
    """
    from czsl_data.audit.auditing import audit_labels

    suspects = audit_labels(run, **flags)
    if as_json:
        cli.print_json(suspects)
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in ("Photo", "Given", "Suggested"):
        table.add_column(title, overflow="fold")
    table.add_column("Wrong", overflow="fold", justify="right")
    for suspect in suspects[:_SHOWN]:
        given = " ".join(suspect["given"].values())
        suggested = " ".join(suspect["suggested"].values())
        table.add_row(suspect["image"], given, suggested, f"{suspect['probability']:.0%}")
    cli.console.print(table)
    likely = sum(each["probability"] > 0.5 for each in suspects)
    cli.echo(
        f"A model took {len(suspects):,} photos for another pair, and {likely:,} of those labels "
        "are more likely wrong than right. --json lists all, and `czsl report` shows the first."
    )
