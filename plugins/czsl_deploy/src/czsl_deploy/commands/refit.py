import logging
from pathlib import Path
from typing import Any

import click

from czsl_core.cli import PATH, is_main_process, json_flag, loading_flags, print_json

logger = logging.getLogger(__name__)


@click.command("refit")
@click.argument("run", type=PATH)
@click.option(
    "--out",
    type=PATH,
    metavar="DIR",
    help="The folder to store the new model in. By default, a new one under runs/.",
)
@click.option(
    "--data",
    type=PATH,
    help="Other photos and labels to train on. If they lack more than half of the run's own "
    "photos, those are added.",
)
@click.option("--resume", is_flag=True, help="Resume the refit in --out.")
@loading_flags
@json_flag
def command(run: Path, as_json: bool, **flags: Any) -> None:
    """Train a run's model again, on its held-out photos too.

    The new model is the one to predict with. No photo is left to measure it on, so it has no
    metrics, and takes its number of epochs and its calibration from RUN.
    """
    from czsl_core import refit

    finished = refit(run, **flags)
    if as_json and is_main_process():
        print_json({"path": str(finished.path), "refit_of": str(run)})
    logger.info(
        f"The model is in {finished.path}. No photo is left to test it on: {run} has the metrics."
    )
