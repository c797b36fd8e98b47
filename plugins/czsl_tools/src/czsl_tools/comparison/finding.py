"""The finished runs under the folders that the user names."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from czsl_core import RunFolder, UserError, utils
from czsl_tools.sweeps.record import read_record

_DEEPEST = 3


@dataclass(frozen=True)
class NamedRun:
    name: str
    folder: RunFolder


def as_paths(runs: str | Path | Iterable[str | Path]) -> list[Path]:
    """Return one path or several as a list."""
    if isinstance(runs, str | Path):
        return [Path(runs)]
    return [Path(run) for run in runs]


def find_runs(paths: Iterable[Path]) -> tuple[list[NamedRun], list[str]]:
    """Return the finished runs under `paths`, each once, and a note on each run left out."""
    found: dict[Path, NamedRun] = {}
    notes: list[str] = []
    for path in (each.expanduser() for each in paths):
        if path.parts[:1] == ("hf:",):
            path = RunFolder.of_finished_run(path).path
        if not path.is_dir():
            raise UserError(f"{path} is not a folder. Give runs, sweeps, or folders of them.")
        runs = [path] if _is_run(path) else list(_finished_under(path, notes, _DEEPEST))
        if not runs:
            raise UserError(f"There is no finished run in {path}.")
        for run in runs:
            found.setdefault(
                utils.real_path(run), NamedRun(_name(run), RunFolder.of_finished_run(run))
            )
    return list(found.values()), list(dict.fromkeys(notes))


def _is_run(path: Path) -> bool:
    folder = RunFolder(path)
    return folder.begun or folder.recipe.is_file()


def _finished_under(path: Path, notes: list[str], depth: int) -> Iterator[Path]:
    entries = read_record(path)
    if entries:
        for entry in entries:
            if entry.folder and RunFolder(path / entry.folder).finished:
                yield path / entry.folder
            else:
                notes.append(entry.why_missing())
        return
    try:
        children = sorted(child for child in path.iterdir() if child.is_dir())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    for child in children:
        if RunFolder(child).finished:
            yield child
        elif _is_run(child):
            notes.append(f"{child} has not finished.")
        elif depth > 1:
            yield from _finished_under(child, notes, depth - 1)


def _name(run: Path) -> str:
    """Return the run's name in its sweep, its repository's on the hub, or its folder's name."""
    address = RunFolder(run).address
    if address:
        return address.removeprefix("hf://").partition("@")[0]
    run = utils.real_path(run)
    sweep = run.parent.parent
    names = {sweep / entry.folder: entry.name for entry in read_record(sweep) if entry.folder}
    return names.get(run, run.name)
