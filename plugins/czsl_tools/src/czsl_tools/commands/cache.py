import json
import logging
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from rich import box
from rich.filesize import decimal
from rich.table import Table

from czsl_core import UserError
from czsl_core.cli import console, echo, json_flag, print_json
from czsl_core.utils import cache_folder, did_you_mean

logger = logging.getLogger(__name__)


@click.group("cache", invoke_without_command=True)
@json_flag
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """Show the cached features, or clear them. Set CZSL_CACHE to use another folder."""
    if ctx.invoked_subcommand and as_json:
        raise UserError("--json is for the list of the cache, not for clearing it.")
    if ctx.invoked_subcommand:
        return
    entries = [_describe(folder) for folder in _folders()]
    if as_json:
        print_json({"folder": str(cache_folder()), "entries": entries})
        return
    table = Table("Key", "Backbone", "Pixels", "Precision", "Size", box=box.SIMPLE_HEAD)
    for each in entries:
        about = (str(each.get(name, "")) for name in ("backbone", "image_size", "precision"))
        table.add_row(each["key"][:8], *about, decimal(each["bytes"]))
    console.print(table)
    echo(f"{decimal(sum(each['bytes'] for each in entries))} in {cache_folder()}")


@command.command("clear")
@click.argument("key", required=False)
def clear(key: str | None) -> None:
    """Remove all cached features, or those under KEY. Runs compute them again when needed."""
    folders = [folder for folder in _folders() if folder.name.startswith(key or "")]
    if key and not folders:
        keys = [folder.name[:8] for folder in _folders()]
        raise UserError(f"The cache has no key '{key}'. {did_you_mean(key, keys)}")
    freed = sum(_describe(folder)["bytes"] for folder in folders)
    for folder in folders:
        try:
            shutil.rmtree(folder)
        except OSError as error:
            raise UserError(f"Cannot remove {folder}: {error.strerror}.") from error
    logger.info(f"Freed {decimal(freed)}.")


def _folders() -> list[Path]:
    """Return only the feature folders that czsl made: CZSL_CACHE may hold other things too."""
    folders = cache_folder().glob(f"features/{'[0-9a-f]' * 24}")
    return sorted(folder for folder in folders if folder.is_dir())


def _describe(folder: Path) -> dict[str, Any]:
    about = {}
    size = 0
    with suppress(OSError, ValueError, TypeError):  # A run may have been killed before writing it.
        about = dict(json.loads((folder / "about.json").read_bytes()))
    for path in folder.glob("*/*"):
        with suppress(OSError):  # A run may be renaming it.
            size += path.stat().st_size
    return {"key": folder.name, **about, "bytes": size}
