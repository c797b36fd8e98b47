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
    "--metric",
    metavar="NAME",
    help="Show this figure, and rank by it instead of the exact AUC. NAME is a path into a "
    "world's entry of metrics.json, such as best_unseen or EVALUATOR.NAME. Write -NAME if lower "
    "is better.",
)
@click.option(
    "--split",
    type=click.Choice(["val", "test"]),
    help="The split to show. By default, test if every run has scored it.",
)
@click.option(
    "--data",
    type=cli.PATH,
    help="Score the runs on these photos. Photos that any of the runs trained on are skipped.",
)
@click.option(
    "--against",
    metavar="NAME",
    help="Show each row's difference from the row of this name. By default, from the first row.",
)
@click.option(
    "--photos",
    type=click.IntRange(0),
    metavar="N",
    help="For each row, list N photos that it gets right and the --against row gets wrong, and N "
    "the other way round.",
)
@click.option("--each", is_flag=True, help="Give each run its own row, instead of averaging seeds.")
@click.option(
    "--rank/--no-rank",
    default=True,
    help="With --no-rank the rows keep their order, and the runs may have different splits.",
)
@click.option(
    "--bootstrap",
    type=click.IntRange(0, 100_000),
    default=1000,
    metavar="N",
    help="The number of resamples for confidence intervals: 1000 by default, and 0 for none.",
)
@click.option(
    "--flops/--no-flops",
    default=True,
    help="Count each model's GFLOPs per photo, which loads its backbone. On by default.",
)
@click.option(
    "--paper",
    type=cli.PATH,
    metavar="FILE.tex",
    help="Write a LaTeX table for a paper, with a row per method and columns per dataset.",
)
@click.option(
    "--published",
    type=cli.PATH,
    metavar="FILE",
    help="Add the published results in this table (such as a CSV) to the --paper table.",
)
@click.option(
    "--ticks/--no-ticks",
    default=None,
    help="Mark in the --paper table which parts each method has. By default, only in an ablation.",
)
@click.option(
    "--plot",
    type=cli.PATH,
    metavar="FILE.pdf",
    help="Plot the seen–unseen curves or, for a sweep over one number, the metric against it.",
)
@click.option(
    "--world",
    default="closed",
    metavar="NAME",
    help="The world that --paper and --plot show, such as open. By default, closed.",
)
@cli.plugin_flag
@click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown tables.")
@click.option("--latex", "as_latex", is_flag=True, help="Print LaTeX tables.")
@click.option(
    "--csv",
    "as_csv",
    is_flag=True,
    help="Print the metrics as CSV or, with --photos, the list of photos.",
)
@cli.json_flag
@cli.data_flags
def command(runs: tuple[Path, ...], data: Path | None, **flags: Any) -> None:
    """Compare runs or sweeps in tables, ranked on validation data.

    Each RUN is the folder of a run or of a sweep, or a folder that holds several. Runs that differ
    only in their seed are averaged into one row.
    """
    files = {name: flags.pop(name) for name in ("paper", "plot", "published", "ticks", "world")}
    if files["paper"] or files["plot"]:
        _write_files(runs, flags["split"], flags["metric"], flags["bootstrap"], **files)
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
            runs,
            data,
            against=flags["against"],
            metric=flags["metric"],
            plugins=flags["plugins"],
            **reading,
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
    metric: str | None,
    bootstrap: int,
    paper: Path | None,
    plot: Path | None,
    world: str,
    **of_paper: Any,
) -> None:
    from czsl_tools.paper.writing import plot_target, write_paper_table, write_plot

    used = {"runs", "split", "metric", "paper", "plot", "world", "bootstrap", *of_paper}
    used.add("plugins")  # Stored figures need no plugin, and a user need not know that.
    _refuse(click.get_current_context().params.keys() - used, "is not for --paper or --plot")
    if not paper:
        _refuse(of_paper, "is for --paper")
    if plot:
        plot_target(plot)  # Before the table is written.
    else:
        _refuse(["bootstrap"], "is not for --paper")
    if paper:
        write_paper_table(runs, paper, world=world, split=split, metric=metric, **of_paper)
        logger.info(f"The table is {paper}")
    if plot:
        write_plot(runs, plot, world=world, split=split, metric=metric, bootstrap=bootstrap)
        logger.info(f"The plot is {plot}")


def _refuse(names: Collection[str], reason: str) -> None:
    """Raise `UserError` if the command line has the flag of one of these parameters."""
    context = click.get_current_context()
    for parameter in context.command.params:
        source = context.get_parameter_source(str(parameter.name))
        if parameter.name in names and source is ParameterSource.COMMANDLINE:
            flag = "/".join([*parameter.opts, *parameter.secondary_opts])
            raise UserError(f"{flag} {reason}.")
