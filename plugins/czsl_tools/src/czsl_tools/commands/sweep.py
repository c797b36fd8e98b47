import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from czsl_core import UserError, cli, utils

if TYPE_CHECKING:
    from czsl_tools.sweeps.plan import PlannedRun
    from czsl_tools.sweeps.record import SweepRun

logger = logging.getLogger(__name__)


@click.command("sweep")
@click.argument("sweep", required=False)
@click.option(
    "--grid",
    multiple=True,
    metavar="KEY=A,B",
    help="Try each of these values for a flag or a setting. Several grids multiply.",
)
@click.option("--seeds", metavar="N,N", help="Repeat each run with each of these seeds.")
@click.option(
    "--variant",
    multiple=True,
    metavar="NAME",
    help="Run only this variant of the sweep's file. Can be repeated.",
)
@click.option(
    "--metric",
    metavar="NAME",
    help="Show this figure, and rank by it instead of the exact AUC. NAME is a path into a "
    "world's entry of metrics.json, such as best_unseen or EVALUATOR.NAME, which adds that "
    "evaluator to every run. Write -NAME if lower is better.",
)
@click.option("--no-test", is_flag=True, help="Do not score the test split.")
@click.option(
    "--out",
    type=cli.PATH,
    metavar="DIR",
    help="The folder for the sweep's runs. Give the same folder again to resume the sweep.",
)
@click.option(
    "--jobs",
    default=1,
    type=click.IntRange(1),
    metavar="N",
    help="The number of runs to train at the same time: 1 by default.",
)
@click.option("--dry-run", is_flag=True, help="List the runs without training any.")
@cli.run_flags
@cli.json_flag
def command(out: Path | None, jobs: int, dry_run: bool, as_json: bool, **flags: Any) -> None:
    """Make many runs, and rank them on validation data.

    SWEEP is a TOML file, or a name from `czsl plugins sweep`. The flags of `czsl run` apply to
    every run, unless a variant or the grid says otherwise.
    """
    from czsl_tools.sweeps.plan import plan_sweep, without_duplicates
    from czsl_tools.sweeps.running import refuse_hopeless, run_states, run_sweep

    if out is not None:
        out = out.expanduser()
    seeds = flags.pop("seeds")
    planned = plan_sweep(
        grid=_grid(flags.pop("grid")),
        seeds=None if seeds is None else _grid((f"seeds={seeds}",))["seeds"],
        variants=flags.pop("variant"),
        test=not flags.pop("no_test"),
        **flags,
    )
    if dry_run:
        runs = without_duplicates(planned, out)
        _show_plan(runs, run_states(runs, out), as_json)
        return
    refuse_hopeless(planned)
    if out is None:
        raise UserError("Add --out DIR, the folder for the sweep's runs.")
    try:
        entries = run_sweep(planned, out, jobs=jobs)
    except KeyboardInterrupt:
        logger.info("The same `czsl sweep` command resumes the whole sweep.")
        raise
    metric = planned[0].metric
    _show_ranking(entries, out, metric, as_json)
    failed = sum(entry.status == "failed" for entry in entries)
    if failed:
        raise click.ClickException(
            f"Runs that failed: {failed}. The same command tries them again."
        )
    arguments = [out] if metric is None else [out, f"--metric={metric}"]
    logger.info(f"For intervals and differences: czsl compare {utils.shell_words(*arguments)}")


def _grid(axes: tuple[str, ...]) -> dict[str, list[Any]]:
    """Parse each `KEY=A,B`, whose values may also be one TOML list."""
    grid: dict[str, list[Any]] = {}
    for text in axes:
        if "=" not in text:
            raise UserError(f"'{text}' is not KEY=A,B, as in --grid composer=sum,cot-linear.")
        key, values = cli.parse_assignment(text)
        if not isinstance(values, list):
            words = filter(str.strip, text.partition("=")[2].split(","))
            values = [cli.parse_assignment(f"{key}={word}")[1] for word in words]
        grid.setdefault(key, []).extend(values)
    return grid


def _show_plan(runs: list["PlannedRun"], entries: list["SweepRun"], as_json: bool) -> None:
    from czsl_tools.comparison.tables import Table
    from czsl_tools.comparison.writing import show

    if as_json:
        settings = [run.settings.to_dict() if run.settings else None for run in runs]
        listed = [{**asdict(e), "settings": s} for e, s in zip(entries, settings, strict=True)]
        cli.print_json({"runs": listed})
        return
    inherited = {run.name: ", ".join(run.inherited) for run in runs}
    header = ["Run", "Folder", "State"]
    if any(inherited.values()):
        header.append("Parts from the top of the file, over its own recipe")
    lines = [
        [each.name, each.folder, each.status, inherited[each.name]][: len(header)]
        for each in entries
        if each.folder
    ]
    table = Table(f"Runs: {len(lines):,}", header, lines, texts=4)
    show([table], [each.why_missing() for each in entries if each.status == "skipped"])


def _show_ranking(entries: list["SweepRun"], out: Path, metric: str | None, as_json: bool) -> None:
    from czsl_core import RunFolder
    from czsl_tools.comparison.comparing import CompareOptions, compare_rows, why_not_comparable
    from czsl_tools.comparison.finding import NamedRun
    from czsl_tools.comparison.rows import rows_of
    from czsl_tools.comparison.tables import overviews
    from czsl_tools.comparison.writing import show
    from czsl_tools.metric import Metric

    finished = [each for each in entries if each.status == "finished"]
    rows = rows_of([NamedRun(each.name, RunFolder(out / str(each.folder))) for each in finished])
    notes = [each.why_missing() for each in entries if each.status != "finished"]
    options = CompareOptions(
        metric=None if metric is None else Metric.parse(metric),
        rank=not why_not_comparable(rows),
        paired=False,
        bootstrap=0,
        flops=False,
    )
    try:
        document = compare_rows(rows, options, notes)
    except UserError as error:
        if metric is None:
            raise
        _show_ranking(entries, out, None, as_json)
        raise UserError(
            f"{error} The runs are kept, and were ranked by their exact AUC. For another metric: "
            f"`czsl compare {utils.shell_words(out)} --metric NAME`."
        ) from error
    if as_json:
        cli.print_json({"runs": list(map(asdict, entries)), **document})
    else:
        show(overviews(document) if rows else [], document["notes"])
