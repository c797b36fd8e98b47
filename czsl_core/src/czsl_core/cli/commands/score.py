from pathlib import Path

import click

from czsl_core.cli.figures import show_figures
from czsl_core.cli.flags import PATH, json_flag, print_json


@click.command("score")
@click.argument("file", type=PATH)
@click.option("--top-k", default=1, metavar="K", help="A photo is right within its best K.")
@json_flag
def command(file: Path, top_k: int, as_json: bool) -> None:
    """Work out the figures of scores from any other code.

    FILE is an .npz with scores [photos, candidates], pairs [candidates, 2], seen [candidates] and
    truth [photos], each photo's own column.
    """
    from czsl_core.evaluation.given import read_scores, score

    scores, pairs, seen, truth = read_scores(file)
    figures = score(scores, pairs, seen, truth, top_k)
    if as_json:
        print_json(figures)
    else:
        show_figures({"": figures})
