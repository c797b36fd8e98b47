from pathlib import Path

import click

from czsl_core.cli import PATH, json_flag, print_json, show_metric_rows


@click.command("score")
@click.argument("file", type=PATH)
@click.option(
    "--top-k",
    default=1,
    metavar="K",
    help="Count a photo as right if its true pair is among its K best-scoring pairs.",
)
@json_flag
def command(file: Path, top_k: int, as_json: bool) -> None:
    """Compute the metrics of scores that any other code produced.

    FILE is an .npz with scores [photos, candidates], pairs [candidates, 2], seen [candidates] and
    truth [photos], the column of each photo's true pair. It may also hold bias, the number
    to add to the scores of unseen pairs.
    """
    from czsl_core import score
    from czsl_tools.score_file import read_scores

    metrics = score(**read_scores(file), top_k=top_k)
    if as_json:
        print_json(metrics)
    else:
        show_metric_rows({"": metrics})
