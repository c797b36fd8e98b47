"""`czsl data inspect | split | prepare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from czsl_core.cli.flags import PATH, data_flags, json_flag, print_json
from czsl_core.cli.output import echo
from czsl_core.data.benchmarks import BENCHMARKS
from czsl_core.errors import UserError, did_you_mean

if TYPE_CHECKING:
    from czsl_core.data.settings import DataSettings


@click.group("data")
def command() -> None:
    """Inspect, split and prepare labelled photos."""


def _settings(path: Path, flags: dict[str, Any]) -> "DataSettings":
    from pydantic import ValidationError

    from czsl_core.data.settings import DataSettings

    try:
        return DataSettings(path=path, **{k: v for k, v in flags.items() if v is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        flag = str(fault["loc"][0]).replace("_", "-")
        raise UserError(f"--{flag} {fault['input']}: {fault['msg']}.") from error


@command.command()
@click.argument("path", type=PATH)
@data_flags
@json_flag
def inspect(path: Path, as_json: bool, **flags: Any) -> None:
    """Count the photos and pairs at PATH, and list what looks wrong.

    PATH is a table, a folder of photos, a benchmark's folder, or `demo`.
    """
    from czsl_core.data.inspection import inspect_data
    from czsl_core.data.showing import show_report

    (print_json if as_json else show_report)(inspect_data(_settings(path, flags)))


@command.command()
@click.argument("path", type=PATH)
@click.option("--out", type=PATH, required=True, metavar="DIR", help="A new folder.")
@data_flags
@json_flag
def split(path: Path, out: Path, as_json: bool, **flags: Any) -> None:
    """Write the photos at PATH, with a compositional split, in the benchmarks' layout.

    Data that has a split keeps it, unless --resplit is given.
    """
    from czsl_core.console import say
    from czsl_core.data.exporting import write_field_layout
    from czsl_core.data.inspection import counts_of
    from czsl_core.data.loading import load_dataset
    from czsl_core.data.new_folder import refuse_taken
    from czsl_core.data.showing import show_counts

    refuse_taken(out)
    dataset = load_dataset(_settings(path, flags))
    write_field_layout(dataset, out)
    (print_json if as_json else show_counts)(counts_of(dataset))
    say(f"Wrote {out}. Train on it with --data.")


@command.command(epilog=f"NAME is one of: {', '.join(BENCHMARKS)}.")
@click.argument("name")
@click.argument("archives", nargs=-1, type=PATH)
@click.option("--out", type=PATH, metavar="DIR", help="A new folder. By default, NAME.")
@click.option("--allow-other-counts", is_flag=True, help="Build it even if the counts differ.")
@json_flag
def prepare(
    name: str, archives: tuple[Path, ...], out: Path | None, allow_other_counts: bool, as_json: bool
) -> None:
    """Build a public benchmark from its ARCHIVES, and check its counts against the papers'.

    ARCHIVES are zip or tar files, or the folders that they unpack to, in any order. Without them,
    this says where each comes from. Nothing is downloaded.
    """
    from czsl_core.console import say
    from czsl_core.data import preparing
    from czsl_core.data.showing import show_counts

    if name not in BENCHMARKS:
        raise UserError(f"Unknown benchmark '{name}'. {did_you_mean(name, BENCHMARKS)}")
    benchmark = BENCHMARKS[name]
    if not archives:
        advice = f"{benchmark.describe()}\nThen: czsl data prepare {name} ARCHIVE... --out DIR"
        if out is not None:
            raise UserError(f"No archive is given. {advice}")
        if as_json:
            print_json({"name": name, "sources": dict(benchmark.sources)})
        else:
            echo(advice)
        return
    out = out or Path(name)
    result = preparing.prepare(name, archives, out, allow_other_counts)
    (print_json if as_json else show_counts)(result)
    if result["version"]:
        say(f"Wrote {out}. The counts are those of the {result['version']} {benchmark.title}.")
    else:
        say(f"Wrote {out}. Its counts differ from the papers': {'; '.join(result['differences'])}.")
