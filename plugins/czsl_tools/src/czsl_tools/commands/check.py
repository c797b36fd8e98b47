import logging
import sys
from pathlib import Path
from typing import Any

import click

from czsl_core import UserError, add_plugins, cli, testing

logger = logging.getLogger(__name__)

_WITHOUT_BACKBONE = {"data", "recipe", "sweep", "command", "tracker", "engine"}


@click.command("check")
@click.argument("name")
@cli.plugin_flag
@cli.set_flag
@click.option(
    "--backbone",
    metavar="NAME",
    help="Check the part with this backbone, instead of the small test ones.",
)
@click.option("--data", type=cli.PATH, help="Sample data, to check that a data format can read it.")
@click.option(
    "--device",
    metavar="NAME",
    help="Also check that this GPU, such as cuda, gives the CPU's values.",
)
@click.option(
    "--skip", multiple=True, metavar="CHECK", help="Skip the check of this name. Can be repeated."
)
@cli.json_flag
def command(name: str, plugins: tuple[Path, ...], as_json: bool, **keywords: Any) -> None:
    """Look for mistakes in a part, or in all of a package or a Python file.

    NAME is a registered part, an installed package or a .py file. Each failed check says what to
    change, and the exit status is then 1.
    """
    if name.lower().endswith(".py"):
        name = add_plugins([name, *plugins])[0]
    else:
        add_plugins(plugins)
    checks = testing.list_checks(name, **keywords)
    kinds = {check.part.partition(" ")[0] for check in checks}
    if keywords["data"] and "data" not in kinds:
        raise UserError("--data is for a data format to read, and there is none to check.")
    if keywords["backbone"] and kinds <= _WITHOUT_BACKBONE:
        raise UserError("--backbone is for the parts of a model, and there is none to check.")
    for check in checks:
        check.refuse_settings()
    rows: list[dict[str, str | None]] = []
    for check, failure in testing.run_checks(checks):
        if not as_json:
            if not rows or rows[-1]["part"] != check.part:
                cli.echo(check.part)
            cli.echo(f"  {'FAIL' if failure else 'ok':<5} {check.name}")
            for line in str(failure or "").splitlines():
                cli.echo(f"        {line}")
        message = None if failure is None else str(failure)
        rows.append({"part": check.part, "check": check.name, "failure": message})
    failed = sum(row["failure"] is not None for row in rows)
    unrun = len(checks) - len(rows)
    if as_json:
        cli.print_json(rows)
    waiting = f", {unrun} not run until that is fixed" if unrun else ""
    logger.info(f"{len(rows) - failed} passed, {failed} failed{waiting}.")
    names = {check.name for check in checks}
    if "recognition" in names and not keywords["data"]:
        logger.info("To check a data format's reading too, give a sample with --data.")
    sys.exit(1 if failed else 0)
