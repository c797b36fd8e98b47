import logging
from pathlib import Path

import click

from czsl_core.cli import listing
from czsl_core.cli.flags import json_flag, plugin_flag
from czsl_core.cli.output import print_json
from czsl_core.plugins.hooks import KINDS
from czsl_core.plugins.local import add_plugins
from czsl_core.plugins.registry import Entry, registry

logger = logging.getLogger(__name__)


@click.command("plugins")
@click.argument("name", required=False)
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="List everything that is installed, with a summary of each: also recipes, commands and "
    "the like.",
)
@plugin_flag
@json_flag
def command(name: str | None, everything: bool, plugins: tuple[Path, ...], as_json: bool) -> None:
    """List the parts that a model can be made of.

    If NAME is a kind, such as `composer`, describe each part of that kind. If it is a part's name,
    show that part's options.
    """
    add_plugins(plugins)
    for package, failure in registry().failures.items():
        logger.warning(f"The plugin {package} failed to load ({failure}).")
    if name in KINDS:
        _list(registry().of_kind(name), as_json)
    elif name is not None:
        _show_options(listing.entries_named(name), as_json)
    elif everything or as_json:
        _list([entry for kind in KINDS for entry in registry().of_kind(kind)], as_json)
    else:
        listing.show_parts()


def _list(entries: list[Entry], as_json: bool) -> None:
    if as_json:
        print_json([listing.describe(entry) for entry in entries])
    else:
        listing.show_entries(entries)


def _show_options(entries: list[Entry], as_json: bool) -> None:
    parts = [listing.details(entry) for entry in entries]
    if as_json:
        print_json(parts)
    else:
        listing.show_details(parts)
