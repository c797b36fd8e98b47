from pathlib import Path
from typing import Any

import click

from czsl_core.cli.flags import PATH, json_flag
from czsl_core.cli.run_flags import run_flags
from czsl_core.console import say
from czsl_core.errors import UserError


@click.command("sweep")
@click.argument("sweep", required=False)
@click.option("--grid", multiple=True, metavar="K=A,B", help="Try each value of a flag or setting.")
@click.option("--seeds", metavar="N,N", help="Make each run with each of these seeds.")
@click.option("--variant", multiple=True, metavar="NAME", help="Only this one of the file's.")
@click.option("--no-test", is_flag=True, help="Leave the test split unscored.")
@click.option("--out", type=PATH, metavar="DIR", help="Give the same folder again to go on.")
@click.option("--dry-run", is_flag=True, help="List the runs, and stop.")
@run_flags
@json_flag
def command(
    sweep: str | None,
    grid: tuple[str, ...],
    seeds: str | None,
    variant: tuple[str, ...],
    no_test: bool,
    out: Path | None,
    dry_run: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Make many runs, and rank them on validation data."""
    from czsl_core.local_plugins import add_plugins
    from czsl_core.runs.folder import RunFolder
    from czsl_core.settings.recipes import find_file
    from czsl_core.sweeps.description import Description, read_sweep, typed_table
    from czsl_core.sweeps.plan import plan, without_twins
    from czsl_core.sweeps.running import carry_out, survey

    if out is None:
        raise UserError("A sweep needs --out.")
    add_plugins(flags.pop("plugins"))
    overrides = flags.pop("overrides")
    given = {key: value for key, value in flags.items() if value not in (None, ())} | overrides
    description = read_sweep(find_file("sweep", sweep)) if sweep else Description()
    runs = without_twins(
        plan(description, typed_table(given, grid, seeds), variant, not no_test), out
    )
    for entry in (survey if dry_run else carry_out)(runs, out):
        auc = (
            RunFolder(out / str(entry.folder)).metrics["val"]["closed"]["exact"]["auc"]
            if entry.status == "finished"
            else ""
        )
        say(f"{entry.name} {entry.seed} {entry.status} {entry.reason} {auc}")
