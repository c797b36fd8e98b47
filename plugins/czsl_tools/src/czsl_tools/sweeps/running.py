"""Execution of a sweep's runs, resuming where an earlier attempt stopped."""

import gc
import logging
import os
import traceback
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

import torch

from czsl_core import (
    Dataset,
    DataSettings,
    RunFolder,
    Settings,
    UserError,
    check_resume,
    fill_cache,
    load_dataset,
    utils,
)
from czsl_core import run as train
from czsl_tools.metric import Metric
from czsl_tools.sweeps.jobs import in_parallel, refuse_classes
from czsl_tools.sweeps.metric_check import check_figure, evaluator_choice
from czsl_tools.sweeps.plan import PlannedRun, without_duplicates
from czsl_tools.sweeps.record import FILE, SweepRun, write_record

logger = logging.getLogger(__name__)


def refuse_hopeless(runs: Sequence[PlannedRun]) -> None:
    """Raise `UserError` if every run is skipped."""
    if not any(run.settings for run in runs):
        reason = f" In '{runs[0].name}': {runs[0].reason}" if runs else ""
        raise UserError(f"No run of this sweep can work.{reason}")


def run_states(runs: Sequence[PlannedRun], out: Path | None) -> list[SweepRun]:
    """Return each run's state. Raise `UserError` if one was begun with other settings."""
    entries = []
    for run in runs:
        if run.settings is None:
            entries.append(SweepRun(run.name, None, None, "skipped", run.reason))
            continue
        folder = RunFolder(out / run.folder) if out else None
        if folder:
            _check_stored_evaluator(run, folder)
            try:
                check_resume(folder.path, run.settings)
            except UserError as error:
                raise UserError(f"{error} To make this run anew, delete its folder.") from error
        done = folder is not None and folder.finished
        entries.append(SweepRun(run.name, run.seed, run.folder, "finished" if done else "waiting"))
    return entries


def _check_stored_evaluator(run: PlannedRun, folder: RunFolder) -> None:
    """Raise `UserError` if a run has finished without the evaluator that the metric needs."""
    if run.metric is None or run.settings is None or not folder.finished:
        return
    choice = evaluator_choice(Metric.parse(run.metric), run.settings)
    stored = [part["name"] for part in folder.info["parts"] if part["kind"] == "evaluator"]
    if choice is not None and choice.entry.name not in stored:
        raise UserError(
            f"{folder.path} has finished without the evaluator '{choice.name}', so it lacks the "
            "metric. Choose another --out, or see one run's figure with `czsl evaluate "
            f"{utils.shell_words(folder.path, '--evaluator', choice.name)}`."
        )


def run_sweep(runs: Sequence[PlannedRun], out: str | Path, *, jobs: int = 1) -> list[SweepRun]:
    """Make a sweep's runs, as `czsl sweep` does.

    Args:
        runs: What `plan_sweep` returned.
        out: The sweep's folder. Given again, finished runs are kept and the others resume.
        jobs: How many to make at once. Several share the cores, and take the GPUs in turn.

    Returns:
        The state of each run. One that fails raises nothing, and is tried again the next time.
    """
    out = Path(out).expanduser()
    runs = without_duplicates(runs, out)
    refuse_hopeless(runs)
    if jobs < 1:
        raise UserError(f"--jobs is 1 or more, not {jobs}.")
    if jobs > 1:
        refuse_classes(runs)
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise UserError("A sweep starts its own processes. Leave out torchrun, and use --jobs.")
    entries = run_states(runs, out)
    datasets = _checked_data(runs, out)
    if runs[0].metric is not None:
        by_folder = {out / run.folder: run.settings for run in runs if run.settings}
        check_figure(Metric.parse(runs[0].metric), by_folder, datasets)
    if not (out / FILE).exists() and any(out.glob("[!.]*")):
        raise UserError(f"{out} is not empty, and holds no sweep. Choose another --out.")
    with utils.locked_folder(out):
        write_record(out, entries)
        waiting = [pair for pair in zip(runs, entries, strict=True) if pair[1].status == "waiting"]
        done = sum(entry.status == "finished" for entry in entries)
        if done:
            logger.info(f"Finished before: {done} of {done + len(waiting)} runs.")
        chosen = [run for run, _ in waiting]
        settings = [run.settings for run in chosen if run.settings]
        fill_cache([(each, datasets[each.config.data]) for each in settings])
        _free_memory()
        ended = in_parallel(chosen, out, jobs) if jobs > 1 else _in_turn(chosen, out, done)
        with closing(ended):
            for index, reason in ended:
                run, entry = waiting[index]
                entry.status = "failed" if reason else "finished"
                entry.reason = reason
                if reason:
                    logger.warning(f"{run.name}, seed {run.seed}, failed: {reason}")
                elif jobs > 1:
                    logger.info(f"Finished: {run.name}, seed {run.seed}")
                write_record(out, entries)
    return entries


def _in_turn(
    runs: Sequence[PlannedRun], out: Path, done: int
) -> Generator[tuple[int, str], None, None]:
    for index, run in enumerate(runs):
        assert run.settings is not None
        logger.info(f"Run {done + index + 1} of {done + len(runs)}: {run.name}, seed {run.seed}")
        yield index, _attempt(run.settings, out / run.folder)
        _free_memory()


def _free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def _checked_data(runs: Sequence[PlannedRun], out: Path) -> dict[DataSettings, Dataset]:
    """Load each dataset first, to report bad data once and refuse runs begun on other data."""
    datasets: dict[DataSettings, Dataset] = {}
    for run in runs:
        if run.settings is None:
            continue
        data = run.settings.config.data
        folder = RunFolder(out / run.folder)
        if data not in datasets:
            datasets[data] = load_dataset(data)
        try:
            check_resume(folder.path, run.settings, datasets[data])
        except UserError as error:
            raise UserError(f"{folder.path}: {error} Choose another --out.") from error
    return datasets


def _attempt(settings: Settings, path: Path) -> str:
    """Train or resume a run. Return the reason why it failed, or "" if it succeeded."""
    log = path.with_name(f"{path.name}.error.txt")
    try:
        log.unlink(missing_ok=True)
        train(settings, out=path, resume=True)
    except UserError as error:
        return str(error)
    except Exception as error:
        utils.write_text(log, traceback.format_exc())
        return f"{type(error).__name__}: {utils.first_line(error)} (the traceback is in {log})"
    return ""
