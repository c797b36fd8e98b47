import logging
from pathlib import Path
from typing import Any

import click

from czsl_core.cli import PATH, is_main_process, json_flag, loading_flags, print_json

logger = logging.getLogger(__name__)


@click.command("refit")
@click.argument("run", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", help="The new folder. Without it, under runs/.")
@click.option("--data", type=PATH, help="Train on these photos and labels, not the run's.")
@click.option("--resume", is_flag=True, help="Resume the refit in --out.")
@loading_flags
@json_flag
def command(run: Path, as_json: bool, **flags: Any) -> None:
    """Train a run's settings on all its photos, for use. It gets the run's calibration."""
    from czsl_core import refit

    finished = refit(run, **flags)
    if as_json and is_main_process():
        print_json({"path": str(finished.path), "refit_of": str(run)})
    logger.info(
        f"The model is in {finished.path}. No photo is left to test it on: {run} has the metrics."
    )
