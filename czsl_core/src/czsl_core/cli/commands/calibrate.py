import logging
from pathlib import Path
from typing import Any

import click

from czsl_core.cli.flags import PATH, loading_flags, open_run

logger = logging.getLogger(__name__)


@click.command("calibrate")
@click.argument("run", type=PATH)
@click.option("--data", type=PATH, help="Where the run's photos are now, if they have moved.")
@loading_flags
def command(run: Path, data: Path | None, **flags: Any) -> None:
    """Add probabilities to a run that has none. Its weights and figures stay as they are."""
    open_run(run, flags).calibrate(data)
    logger.info(f"{run} gives probabilities.")
