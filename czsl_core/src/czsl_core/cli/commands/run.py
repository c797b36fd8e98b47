import logging
from pathlib import Path
from typing import Any

import click

from czsl_core.cli.flags import PATH, json_flag, run_flags, setting_option, together
from czsl_core.cli.metrics import show_metrics
from czsl_core.cli.output import echo, is_main_process, print_json
from czsl_core.plugins.registry import registry

logger = logging.getLogger(__name__)

_NOT_IN_SWEEPS = [each for each in registry().flags().values() if not each.in_sweeps]


@click.command("run")
@run_flags
@together(*map(setting_option, _NOT_IN_SWEEPS))
@click.option(
    "--out",
    type=PATH,
    metavar="DIR",
    help="The folder to store the run in. By default, a new one under runs/.",
)
@click.option("--resume", is_flag=True, help="Continue the interrupted run in --out.")
@click.option("--dry-run", is_flag=True, help="Print every setting as a recipe, and do not train.")
@json_flag
def command(out: Path | None, resume: bool, dry_run: bool, as_json: bool, **flags: Any) -> None:
    """Train a model, and score it on seen and unseen pairs."""
    from czsl_core import api

    if dry_run:
        if resume and out and not flags["recipe"] and (out / "recipe.toml").exists():
            flags["recipe"] = out
        settings = api.resolve(**flags)
        if as_json:
            print_json(settings.to_dict())
        else:
            echo(settings.to_toml(), nl=False)
        return
    finished = api.run(out=out, resume=resume, **flags)
    if not is_main_process():
        return
    if as_json:
        print_json(finished.metrics)
    else:
        if finished.metrics:  # A refit has none.
            show_metrics(finished.metrics)
        if finished.settings.config.data.path is None:
            echo("These metrics are of the built-in demo set.")
    logger.info(f"The run is in {finished.path}")
