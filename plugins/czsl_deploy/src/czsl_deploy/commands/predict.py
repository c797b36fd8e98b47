"""The command `czsl predict`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click
from click.core import ParameterSource

from czsl_core import DataSettings, UserError
from czsl_core.cli import PATH, data_flags, echo, is_main_process, loading_flags, open_run
from czsl_deploy.catalogue.flags import TABLE_FLAGS
from czsl_deploy.commands.answers import output_flags, output_format, show_answers
from czsl_deploy.output.answer_file import check_answer_file
from czsl_deploy.output.formats import unreadable
from czsl_deploy.words.flags import new_word_flags

if TYPE_CHECKING:
    from czsl_core import TableOptions

logger = logging.getLogger(__name__)


def _table_flags(function: Any) -> Any:
    """Add the data flags. Those about splits are there only to be refused with the reason."""
    function = data_flags(function)
    for option in function.__click_params__:
        if option.name in DataSettings.model_fields:
            option.hidden = option.name not in TABLE_FLAGS
        if option.name == "format":
            option.help = "`table` reads a file of any suffix as a table."
        if option.name == "group_column":
            option.help = "The column whose rows with one value get one answer, or `none`."
    return function


@click.command("predict")
@click.argument("run", type=PATH)
@click.argument("photos", type=PATH, nargs=-1, required=True, metavar="PHOTOS_OR_TABLE...")
@click.option(
    "--top-k", default=5, metavar="K", help="How many pairs to give for each photo: 5 by default."
)
@click.option(
    "--accept",
    type=float,
    metavar="P",
    help="Mark the answers that are sure enough to use unchecked, aiming for a share P of those, "
    "such as 0.9, to be right.",
)
@click.option(
    "--pairs",
    type=PATH,
    metavar="FILE",
    help="Rank only the pairs in this file, which has one on each line.",
)
@click.option("--object", metavar="NAME", help="Rank only the pairs with this object.")
@click.option(
    "--feasible",
    is_flag=True,
    help="Leave out the implausible pairs, if the run was trained with --feasibility.",
)
@click.option(
    "--bias",
    type=float,
    help="The number to add to the scores of unseen pairs. By default, the run's own.",
)
@click.option(
    "--out",
    type=PATH,
    metavar="FILE",
    help="Write a .csv, .jsonl or .parquet. A table can also be written in its own format.",
)
@click.option(
    "--fill", is_flag=True, help="Write accepted answers to a table's empty cells. Add no column."
)
@click.option("--resume", is_flag=True, help="Add only the photos that --out lacks.")
@new_word_flags
@loading_flags
@_table_flags
@output_flags
def command(
    run: Path, photos: tuple[Path, ...], out: Path | None, fill: bool, resume: bool, **flags: Any
) -> None:
    """Name the attribute and the object in photos, or add them to a table's rows.

    A table is read as the run's training table was, unless you give the flags under "Reading the
    data". For a table, --accept is 0.9 by default.
    """
    from czsl_data import is_table

    form = output_format(flags)
    if out and form != "table":
        raise UserError(f"Choose --out or --{form}. The file's suffix gives its format.")
    if resume and not out:
        raise UserError("--resume needs --out, the file to resume.")
    if out:
        out = out.expanduser()
    reading = {name: flags.pop(name) for name in list(flags) if name in DataSettings.model_fields}
    if reading["format"] or any(map(is_table, photos)):
        source = click.get_current_context().get_parameter_source("top_k")
        if len(photos) > 1 or resume or source is ParameterSource.COMMANDLINE:
            raise UserError("Give a table alone, with no other photos, --top-k or --resume.")
        _tag(run, photos[0].expanduser(), out, form, reading | {"fill": fill}, flags)
    elif fill:
        raise UserError("--fill is for a table, and these are photos.")
    elif any(value is not None for value in reading.values()):
        raise UserError("Flags on how to read data are for a table, and these are photos.")
    elif out:
        if is_main_process():
            check_answer_file(out, resume)
        open_run(run, flags).predict_into(out, photos, resume=resume, **flags)
    else:
        answers = list(open_run(run, flags).stream(photos, shared=True, **flags))
        if is_main_process():
            show_answers(answers, form)


def _tag(
    run: Path,
    table: Path,
    out: Path | None,
    form: str,
    table_flags: dict[str, Any],
    flags: dict[str, Any],
) -> None:
    from czsl_data import check_table_file, table_text
    from czsl_deploy.catalogue.tagging import tag
    from czsl_deploy.prediction.predictor import Predictor

    if out:
        check_table_file(table, out)
    loaded = open_run(run, flags)
    del flags["top_k"]
    options = cast("TableOptions", flags | table_flags)
    tagged = tag(Predictor(loaded.job, loaded.callbacks), table, out, options)
    if out and table_flags["fill"]:
        logger.info(
            f"The filled table, with all its {len(tagged.edits.table.rows):,} rows, is {out}"
        )
    elif out:
        logger.info(f"The {len(tagged.edits.table.rows):,} rows and their answers are in {out}")
    elif is_main_process():
        echo(table_text(tagged.edits, as_json=form == "json"), nl=False)
    if tagged.unreadable:
        raise unreadable(tagged.unreadable[0], len(tagged.unreadable))
