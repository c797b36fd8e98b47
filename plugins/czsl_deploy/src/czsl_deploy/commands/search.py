import logging
from pathlib import Path
from typing import Any

import click

from czsl_core.cli import PATH, loading_flags, open_run
from czsl_deploy.commands.answers import output_flags, output_format, show_answers
from czsl_deploy.words.flags import new_word_flags

logger = logging.getLogger(__name__)


@click.command("search")
@click.argument("run", type=PATH)
@click.argument("pair")
@click.argument("photos", type=PATH, nargs=-1, required=True, metavar="FOLDER...")
@click.option(
    "--top-k", default=12, type=click.IntRange(1), metavar="K", help="How many photos (12)."
)
@click.option("--sheet", type=PATH, metavar="FILE", help="Write them as one .png or .jpg picture.")
@new_word_flags
@loading_flags
@output_flags
def command(
    run: Path, pair: str, photos: tuple[Path, ...], top_k: int, sheet: Path | None, **flags: Any
) -> None:
    """Find the photos that best show a PAIR, such as "red handbags".

    It may also be one label, as "red", or have several attributes, as "red summer handbags".
    """
    from czsl_deploy.output.contact_sheet import check_sheet, write_sheet

    if sheet:
        check_sheet(sheet, top_k)
    form = output_format(flags)
    answers = open_run(run, flags).search(pair, photos, **flags)
    best = [answer for answer in answers if not answer.error][:top_k]
    if sheet and best:
        write_sheet(sheet, best)
        logger.info(f"The contact sheet is {sheet}")
    show_answers(best + [answer for answer in answers if answer.error], form)
