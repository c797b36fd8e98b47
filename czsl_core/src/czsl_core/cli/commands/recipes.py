import click

from czsl_core.cli.flags import json_flag
from czsl_core.cli.listing import describe, show_entries
from czsl_core.cli.output import echo, print_json
from czsl_core.plugins.registry import registry


@click.command("recipes")
@click.argument("name", required=False)
@json_flag
def command(name: str | None, as_json: bool) -> None:
    """List the recipes, or print the recipe NAME so that you can copy and change it."""
    if name is None:
        entries = registry().of_kind("recipe")
        if as_json:
            print_json([describe(entry) for entry in entries])
        else:
            show_entries(entries)
        return
    from czsl_core.settings.recipes import find_file, read_toml

    path = find_file("recipe", name)
    tables = read_toml(path)
    if as_json:
        print_json(tables)
    else:
        echo(path.read_text(encoding="utf-8-sig"), nl=False)
