import logging
from pathlib import Path
from typing import Any

import click

from czsl_core import cli

logger = logging.getLogger(__name__)


@click.command("share")
@click.argument("run", type=cli.PATH)
@click.option("--out", type=cli.PATH, required=True, metavar="DIR", help="A new folder to write.")
@click.option(
    "--backbone",
    metavar="NAME",
    help="Where the backbone's weights are now, if they have moved since training.",
)
@cli.set_flag
@cli.plugin_flag
def command(run: Path, out: Path, **flags: Any) -> None:
    """Write a copy of the run RUN that is safe to publish.

    The copy predicts as the run does, and has a model card, README.md. It has no thumbnails, photo
    names or paths; the card lists what it does have. Upload it with `hf upload USER/REPO DIR`, and
    other commands can then open it as hf://USER/REPO.
    """
    from czsl_tools.sharing.writing import share

    card = share(run, out, **flags) / "README.md"
    logger.info(f"The shared run is in {out}. Before you publish it, read what it holds in {card}")
