from pathlib import Path
from typing import Any

import click

from czsl_core.cli.answers import output_flags, output_format, show_answers
from czsl_core.cli.flags import PATH, loading_flags, open_run


@click.command("predict")
@click.argument("run", type=PATH)
@click.argument("photos", type=PATH, nargs=-1, required=True, metavar="IMAGE_OR_FOLDER...")
@click.option("--top-k", default=5, metavar="K", help="How many pairs to give for each photo (5).")
@click.option("--pairs", type=PATH, metavar="FILE", help="Rank only these: one pair on each line.")
@click.option("--object", metavar="O", help="Rank the attributes of this object.")
@click.option("--feasible", is_flag=True, help="Leave out the implausible pairs.")
@click.option("--bias", type=float, help="Added to unseen pairs. Without it, the run's own.")
@loading_flags
@output_flags
def command(run: Path, photos: tuple[Path, ...], **flags: Any) -> None:
    """Name the attribute and the object in photos."""
    form, loaded = output_format(flags), open_run(run, flags)
    show_answers(loaded.predict(photos, **flags), form)
