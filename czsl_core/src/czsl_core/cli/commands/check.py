import sys
from pathlib import Path
from typing import Any

import click

from czsl_core.cli.flags import PATH, json_flag, print_json
from czsl_core.cli.output import echo
from czsl_core.cli.run_flags import plugin_flag, set_flag
from czsl_core.console import say
from czsl_core.local_plugins import add_plugins, package_of


@click.command("check")
@click.argument("name")
@plugin_flag
@set_flag
@click.option("--backbone", metavar="B", help="Try the part on this one, not on small ones.")
@click.option("--data", type=PATH, help="A sample for a data format to read.")
@click.option("--device", metavar="D", help="A GPU, whose values are compared with the CPU's.")
@click.option("--skip", multiple=True, metavar="CHECK", help="Leave a check out.")
@json_flag
def command(name: str, plugins: tuple[Path, ...], as_json: bool, **keywords: Any) -> None:
    """Look for mistakes in a part, or in all of a package or a Python file.

    The exit status is 1 if a check fails.
    """
    from czsl_core.testing.conformance import checks, outcomes

    if name.lower().endswith(".py"):
        plugins, name = (*plugins, Path(name)), package_of(Path(name))
    add_plugins(plugins)
    wanted = checks(name, **keywords)
    for check in wanted:
        check.refuse_settings()
    rows: list[dict[str, str | None]] = []
    for check, failure in outcomes(wanted):
        if not as_json:
            if not rows or rows[-1]["part"] != check.part:
                echo(check.part)
            echo(f"  {'FAIL' if failure else 'ok':<5} {check.name}")
            for line in str(failure or "").splitlines():
                echo(f"        {line}")
        message = None if failure is None else str(failure)
        rows.append({"part": check.part, "check": check.name, "failure": message})
    failed, unrun = sum(row["failure"] is not None for row in rows), len(wanted) - len(rows)
    if as_json:
        print_json(rows)
    waiting = f", {unrun} not run until that is mended" if unrun else ""
    say(f"{len(rows) - failed} passed, {failed} failed{waiting}.")
    names = {check.name for check in wanted}
    if "recognition" in names and not keywords["data"]:
        say("To check a data format's reading too, give a sample with --data.")
    sys.exit(1 if failed else 0)
