"""Making a plan's runs one after another, from wherever an earlier attempt stopped."""

import gc
import os
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
from filelock import Timeout

from czsl_core.console import say
from czsl_core.data.dataset import Dataset
from czsl_core.data.loading import load_dataset
from czsl_core.data.settings import DataSettings
from czsl_core.errors import UserError, first_line
from czsl_core.files import write_text
from czsl_core.locks import locked
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.making import make_run
from czsl_core.runs.provenance import check_data
from czsl_core.runs.stored import resumed_settings
from czsl_core.settings.layers import Layer
from czsl_core.settings.settings import Settings
from czsl_core.sweeps.plan import Planned
from czsl_core.sweeps.record import FILE, Entry, write_record


def survey(runs: list[Planned], out: Path | None) -> list[Entry]:
    """The state of each run. One whose work was done under other settings is refused."""
    entries = []
    for run in runs:
        if run.settings is None:
            entries.append(Entry(run.name, None, None, "skipped", run.reason))
            continue
        folder = RunFolder(out / run.folder) if out else None
        if folder and folder.holds_work:
            try:
                resumed_settings(folder, [Layer(run.settings.to_dict())])
            except UserError as error:
                raise UserError(f"{error} To make this run anew, delete its folder.") from error
        done = folder is not None and folder.finished
        entries.append(Entry(run.name, run.seed, run.folder, "finished" if done else "waiting"))
    return entries


def carry_out(runs: list[Planned], out: Path) -> list[Entry]:
    """A run that fails is noted, and is tried again when the sweep is."""
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise UserError("A sweep runs in one process. Start it without torchrun.")
    entries = survey(runs, out)
    _check_data(runs, out)
    with _claim(out):
        write_record(out, entries)
        waiting = [pair for pair in zip(runs, entries, strict=True) if pair[1].status == "waiting"]
        if done := sum(entry.status == "finished" for entry in entries):
            say(f"Finished before: {done} of {done + len(waiting)} runs.")
        for number, (run, entry) in enumerate(waiting, done + 1):
            assert run.settings is not None
            say(f"Run {number} of {done + len(waiting)}: {run.name}, seed {run.seed}")
            entry.reason = _attempt(run.settings, out / run.folder)
            entry.status = "failed" if entry.reason else "finished"
            if entry.reason:
                say(f"It failed: {entry.reason}")
            write_record(out, entries)
            gc.collect()
            torch.cuda.empty_cache()
    return entries


def _check_data(runs: list[Planned], out: Path) -> None:
    """Bad data is told once, and runs made on other data are not taken for this sweep's."""
    datasets: dict[DataSettings, Dataset] = {}
    for run in runs:
        if run.settings is None:
            continue
        data, folder = run.settings.tables.data, RunFolder(out / run.folder)
        if data not in datasets:
            datasets[data] = load_dataset(data)
        if folder.holds_work:
            try:
                check_data(folder.dataset, datasets[data])
            except UserError as error:
                raise UserError(f"{folder.path}: {error} Choose another --out.") from error


@contextmanager
def _claim(out: Path) -> Iterator[None]:
    lock = ExitStack()
    try:
        out.mkdir(parents=True, exist_ok=True)
        if not (out / FILE).exists() and any(not p.name.startswith(".") for p in out.iterdir()):
            raise UserError(f"{out} is not empty, and holds no sweep. Choose another --out.")
        lock.enter_context(locked(out / ".lock", wait=False))
    except Timeout as error:
        raise UserError(f"Another czsl is writing to {out} now.") from error
    except OSError as error:
        raise UserError(f"Cannot make the folder {out}: {error.strerror}.") from error
    with lock:
        yield


def _attempt(settings: Settings, path: Path) -> str:
    """Why the run failed, or nothing."""
    log = path.with_name(f"{path.name}.error.txt")
    try:
        log.unlink(missing_ok=True)
        make_run(settings, path, resume=True)
    except UserError as error:
        return str(error)
    except Exception as error:
        write_text(log, traceback.format_exc())
        return f"{type(error).__name__}: {first_line(error)} (the traceback is in {log})"
    return ""
