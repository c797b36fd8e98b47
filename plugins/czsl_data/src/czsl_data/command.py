"""The commands `czsl data inspect`, `czsl data split` and `czsl data prepare`."""

import logging
from pathlib import Path
from typing import Any

import click

from czsl_core import UserError, cli
from czsl_data.benchmarks import BENCHMARKS, find_benchmark

logger = logging.getLogger(__name__)


def _print_counts(counts: dict[str, Any], as_json: bool) -> None:
    from czsl_data.showing import show_counts

    if as_json:
        cli.print_json(counts)
    else:
        show_counts(counts)


@click.group("data")
def command() -> None:
    """Inspect, split and prepare labelled photos."""


@command.command()
@click.argument("path", type=cli.PATH)
@cli.data_flags
@cli.json_flag
def inspect(path: Path, as_json: bool, **flags: Any) -> None:
    """Count the photos and pairs at PATH, and list what looks wrong.

    PATH is a table, a folder of photos, a benchmark's folder, or `demo`.
    """
    from czsl_data.inspection import inspect_data
    from czsl_data.showing import show_report

    report = inspect_data(path, **flags)
    if as_json:
        cli.print_json(report)
    else:
        show_report(report)


@command.command()
@click.argument("path", type=cli.PATH)
@click.option("--out", type=cli.PATH, required=True, metavar="DIR", help="A new folder.")
@cli.data_flags
@cli.json_flag
def split(path: Path, out: Path, as_json: bool, **flags: Any) -> None:
    """Write the photos at PATH, with a compositional split, in the benchmarks' layout.

    Data that has a split keeps it, unless --resplit is given.
    """
    from czsl_data.exporting import split_data

    _print_counts(split_data(path, out, **flags), as_json)
    logger.info(f"Wrote {out}. Train on it with --data.")


@command.command(epilog=f"NAME is one of: {', '.join(BENCHMARKS)}.")
@click.argument("name")
@click.argument("archives", nargs=-1, type=cli.PATH)
@click.option("--out", type=cli.PATH, metavar="DIR", help="A new folder. By default, NAME.")
@click.option("--allow-other-counts", is_flag=True, help="Build it even if the counts differ.")
@cli.json_flag
def prepare(
    name: str, archives: tuple[Path, ...], out: Path | None, allow_other_counts: bool, as_json: bool
) -> None:
    """Build a public benchmark from its ARCHIVES, and check its counts against the papers'.

    ARCHIVES are zip or tar files, or the folders that they unpack to, in any order. Without them,
    this says where each comes from. Nothing is downloaded.
    """
    from czsl_data.preparing import prepare_benchmark

    benchmark = find_benchmark(name)
    if not archives:
        advice = f"{benchmark.describe()}\nThen: czsl data prepare {name} ARCHIVE... --out DIR"
        if out is not None:
            raise UserError(f"No archive is given. {advice}")
        if as_json:
            cli.print_json({"name": name, "sources": dict(benchmark.sources)})
        else:
            cli.echo(advice)
        return
    out = out or Path(name)
    result = prepare_benchmark(name, archives, out, allow_other_counts=allow_other_counts)
    _print_counts(result, as_json)
    if result["version"]:
        logger.info(
            f"Wrote {out}. The counts are those of the {result['version']} {benchmark.title}."
        )
    else:
        logger.info(
            f"Wrote {out}. Its counts differ from the papers': {'; '.join(result['differences'])}."
        )
