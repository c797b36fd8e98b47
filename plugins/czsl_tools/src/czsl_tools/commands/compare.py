import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from czsl_core import UserError, cli

logger = logging.getLogger(__name__)

_FORMS = ("markdown", "latex", "csv", "json")


@click.command("compare")
@click.argument("runs", nargs=-1, required=True, type=cli.PATH, metavar="RUN...")
@click.option(
    "--split", type=click.Choice(["val", "test"]), help="Unset, test if every run has scored it."
)
@click.option("--data", type=cli.PATH, help="Score the runs on these photos, but for trained ones.")
@click.option("--against", metavar="NAME", help="Pair the others with this row, not the first.")
@click.option(
    "--photos",
    type=click.IntRange(0),
    metavar="N",
    help="List N photos that one gets right and the other wrong, each way.",
)
@click.option("--each", is_flag=True, help="A row for each run, not a mean over seeds.")
@click.option("--rank/--no-rank", default=True, help="Unranked, the splits may differ.")
@click.option(
    "--bootstrap",
    type=click.IntRange(0, 100_000),
    default=1000,
    metavar="N",
    help="Resamples for intervals (1000). 0: none.",
)
@click.option("--flops/--no-flops", default=True, help="Counting GFLOPs loads each backbone.")
@click.option("--paper", type=cli.PATH, metavar="FILE.tex", help="Write a paper's table.")
@click.option("--published", type=cli.PATH, metavar="FILE", help="Add papers' results to it.")
@click.option("--ticks/--no-ticks", default=None, help="Tick its rows' parts. Unset, in ablations.")
@click.option("--plot", type=cli.PATH, metavar="FILE.pdf", help="Plot curves, or a swept number.")
@click.option("--world", default="closed", metavar="W", help="Of those two: closed or open.")
@cli.plugin_flag
@click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown tables.")
@click.option("--latex", "as_latex", is_flag=True, help="Print LaTeX tables.")
@click.option("--csv", "as_csv", is_flag=True, help="Print the metrics as CSV, or the --photos.")
@cli.json_flag
@cli.data_flags
def command(runs: tuple[Path, ...], data: Path | None, **flags: Any) -> None:
    """Set runs or sweeps side by side, ranked on validation data."""
    files = {name: flags.pop(name) for name in ("paper", "plot", "published", "ticks", "world")}
    if files["paper"] or files["plot"]:
        _write_files(runs, flags["split"], flags["bootstrap"], **files)
        return
    _refuse(files, "is for --paper or --plot")
    forms = [form for form in _FORMS if flags.pop(f"as_{form}")]
    if len(forms) > 1:
        raise UserError(f"Choose --{forms[0]} or --{forms[1]}.")

    from czsl_core import DataSettings
    from czsl_tools.comparison import sheet, writing
    from czsl_tools.comparison.comparing import compare
    from czsl_tools.comparison.tables import tables_of

    reading = {name: flags.pop(name) for name in DataSettings.model_fields if name in flags}
    if data:
        from czsl_tools.comparison.on_data import compare_on_data

        own = "split", "photos", "each", "rank", "bootstrap", "flops"
        _refuse(own, "is for the runs' own photos, not for --data")
        document = compare_on_data(
            runs, data, against=flags["against"], plugins=flags["plugins"], **reading
        )
    elif any(value is not None for value in reading.values()):
        raise UserError("Flags on how to read data need --data.")
    else:
        document = compare(runs, **flags)
    if forms == ["json"]:
        cli.print_json(document)
    elif forms == ["csv"]:
        text = sheet.photos_csv(document) if flags["photos"] else None
        cli.echo(text or writing.format_comparison(document, "csv"), nl=False)
        for note in document["notes"]:
            logger.info(note)
    elif forms:
        cli.echo(writing.format_comparison(document, forms[0]), nl=False)
    else:
        writing.show(tables_of(document), document["notes"])


def _write_files(
    runs: tuple[Path, ...],
    split: str | None,
    bootstrap: int,
    paper: Path | None,
    plot: Path | None,
    world: str,
    **of_paper: Any,
) -> None:
    from czsl_tools.paper.writing import plot_target, write_paper_table, write_plot

    used = {"runs", "split", "paper", "plot", "world", "bootstrap", *of_paper}
    _refuse(click.get_current_context().params.keys() - used, "is not for --paper or --plot")
    _refuse(() if paper else of_paper, "is for --paper")
    _refuse(() if plot else ["bootstrap"], "is not for --paper")
    if plot:
        plot_target(plot)  # Before the table is written.
    if paper:
        write_paper_table(runs, paper, world=world, split=split, **of_paper)
        logger.info(f"The table is {paper}")
    if plot:
        write_plot(runs, plot, world=world, split=split, bootstrap=bootstrap)
        logger.info(f"The plot is {plot}")


def _refuse(names: Collection[str], reason: str) -> None:
    """Raise `UserError` if the command line has the flag of one of these parameters."""
    context = click.get_current_context()
    for each in (each for each in context.command.params if each.name in names):
        if context.get_parameter_source(str(each.name)) is ParameterSource.COMMANDLINE:
            raise UserError(f"{each.opts[0]} {reason}.")
