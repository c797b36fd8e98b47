import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from czsl_core.cli.flags import PATH, json_flag, print_json
from czsl_core.cli.run_flags import run_flags
from czsl_core.console import say
from czsl_core.errors import UserError

if TYPE_CHECKING:
    from czsl_core.sweeps.plan import Planned
    from czsl_core.sweeps.record import Entry


@click.command("sweep")
@click.argument("sweep", required=False)
@click.option("--grid", multiple=True, metavar="K=A,B", help="Try each value of a flag or setting.")
@click.option("--seeds", metavar="N,N", help="Make each run with each of these seeds.")
@click.option("--variant", multiple=True, metavar="NAME", help="Only this one of the sweep's.")
@click.option("--no-test", is_flag=True, help="Leave the test split unscored.")
@click.option("--out", type=PATH, metavar="DIR", help="Give the same folder again to go on.")
@click.option("--dry-run", is_flag=True, help="List the runs, and stop.")
@run_flags
@json_flag
def command(out: Path | None, dry_run: bool, as_json: bool, **flags: Any) -> None:
    """Make many runs, and rank them on validation data.

    SWEEP is a TOML file, or a name from `czsl plugins sweep`. The flags of `czsl run` apply to
    every run, unless a variant or the grid says otherwise.
    """
    from czsl_core.sweeps.plan import without_twins
    from czsl_core.sweeps.running import carry_out, survey

    out = out and out.expanduser()
    runs = without_twins(_plan(**flags), out)
    if dry_run:
        _show_plan(runs, survey(runs, out), as_json)
        return
    if not any(run.settings for run in runs):
        raise UserError(f"No run of this sweep can work. In '{runs[0].name}': {runs[0].reason}")
    if out is None:
        raise UserError("Add --out DIR, the folder for the sweep's runs.")
    try:
        entries = carry_out(runs, out)
    except KeyboardInterrupt:
        say("The same `czsl sweep` command goes on with the whole sweep.")
        raise
    _show_ranking(entries, out, as_json)
    if failed := sum(entry.status == "failed" for entry in entries):
        raise click.ClickException(
            f"Runs that failed: {failed}. The same command tries them again."
        )
    say(f"For intervals and differences: czsl compare {shlex.quote(str(out))}")


def _plan(
    sweep: str | None,
    grid: tuple[str, ...],
    seeds: str | None,
    variant: tuple[str, ...],
    no_test: bool,
    plugins: tuple[Path, ...],
    overrides: dict[str, Any],
    **flags: Any,
) -> list["Planned"]:
    from czsl_core.local_plugins import add_plugins
    from czsl_core.settings.recipes import find_file
    from czsl_core.sweeps.description import Description, read_sweep, typed_table
    from czsl_core.sweeps.plan import plan

    add_plugins(plugins)
    given = {key: value for key, value in flags.items() if value not in (None, ())} | overrides
    description = read_sweep(find_file("sweep", sweep)) if sweep else Description()
    return plan(description, typed_table(given, grid, seeds), variant, test=not no_test)


def _show_plan(runs: list["Planned"], entries: list["Entry"], as_json: bool) -> None:
    from czsl_core.comparison.tables import Table
    from czsl_core.comparison.writing import show

    if as_json:
        settings = [run.settings and run.settings.to_dict() for run in runs]
        listed = [{**asdict(e), "settings": s} for e, s in zip(entries, settings, strict=True)]
        print_json({"runs": listed})
        return
    lines = [[each.name, each.folder, each.status] for each in entries if each.folder]
    table = Table(f"Runs: {len(lines):,}", ["Run", "Folder", "State"], lines, texts=3)
    show([table], [each.why_missing() for each in entries if each.status == "skipped"])


def _show_ranking(entries: list["Entry"], out: Path, as_json: bool) -> None:
    from czsl_core.comparison.comparing import Wanted, compare, obstacle
    from czsl_core.comparison.finding import Found
    from czsl_core.comparison.rows import rows_of
    from czsl_core.comparison.tables import overview
    from czsl_core.comparison.writing import show
    from czsl_core.runs.folder import RunFolder

    finished = [each for each in entries if each.status == "finished"]
    rows = rows_of([Found(each.name, RunFolder(out / str(each.folder))) for each in finished])
    notes = [each.why_missing() for each in entries if each.status != "finished"]
    wanted = Wanted(rank=not obstacle(rows), paired=False, bootstrap=0, flops=False)
    document = compare(rows, wanted, notes)
    if as_json:
        print_json({"runs": list(map(asdict, entries)), **document})
    else:
        show([overview(document)] if rows else [], document["notes"])
