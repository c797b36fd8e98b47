"""Making several runs of a sweep at once, each in a process of its own."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Generator, Sequence
from pathlib import Path

import torch

from czsl_core import UserError, utils
from czsl_tools.sweeps.plan import PlannedRun

logger = logging.getLogger(__name__)


def refuse_classes(runs: Sequence[PlannedRun]) -> None:
    for choice in (choice for run in runs if run.settings for choice in run.settings.choices):
        if choice.entry.version == "python":
            raise UserError(
                f"Another process cannot use the class {choice.cls.__name__}. For several jobs, "
                "put it in a file, and give that in `plugins`."
            )


def in_parallel(
    runs: Sequence[PlannedRun], out: Path, jobs: int
) -> Generator[tuple[int, str], None, None]:
    """Yield each run's index as it ends, with the reason why it failed, or "" if it succeeded."""
    waiting = list(enumerate(runs))
    jobs = min(jobs, len(runs))
    working: dict[int, tuple[int, subprocess.Popen[bytes]]] = {}
    try:
        while waiting or working:
            for slot in sorted(set(range(jobs)) - working.keys())[: len(waiting)]:
                index, run = waiting.pop(0)
                working[slot] = index, _start(run, out / run.folder, environment(slot, jobs, run))
            time.sleep(0.1)
            for slot, (index, process) in list(working.items()):
                status = process.poll()
                if status is not None:
                    del working[slot]
                    yield index, _reason(status, out / runs[index].folder)
    finally:
        for _, process in working.values():
            process.terminate()
        for _, process in working.values():
            process.wait()


def environment(slot: int, jobs: int, run: PlannedRun) -> dict[str, str]:
    """Return the variables that give a job its share of the cores, and a GPU in turn."""
    variables = {"OMP_NUM_THREADS": str(max(torch.get_num_threads() // jobs, 1))}
    count = torch.cuda.device_count()
    if count > 1 and run.settings and run.settings.config.runtime.device in ("auto", "cuda"):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))
        variables["CUDA_VISIBLE_DEVICES"] = visible.split(",")[slot % count].strip()
    return variables


def _start(run: PlannedRun, folder: Path, variables: dict[str, str]) -> subprocess.Popen[bytes]:
    assert run.settings is not None
    logger.info(f"Starting: {run.name}, seed {run.seed}. Its output is in {_beside(folder, 'log')}")
    recipe = _beside(folder.absolute(), "toml")
    utils.write_text(recipe, run.settings.to_toml())
    command = [sys.executable, "-P", "-m", "czsl_tools.sweeps.job", str(os.getpid())]
    command += ["run", "--resume", f"--recipe={recipe}", f"--out={folder}"]
    command += [f"--plugin={file}" for file in run.plugin_files]
    if "runtime.precision" in run.settings.explicit:  # In the recipe alone, it could give way.
        command.append(f"--precision={run.settings['runtime.precision']}")
    with _beside(folder, "log").open("wb") as log:
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | variables
        )


def _reason(status: int, folder: Path) -> str:
    _beside(folder, "toml").unlink(missing_ok=True)
    if not status:
        return ""
    log = _beside(folder, "log")
    text = log.read_text("utf-8", "replace").strip()
    if status == 2:
        return text.rpartition("Error: ")[2]
    last = f"Killed by signal {-status}" if status < 0 else text.rpartition("\n")[2]
    return f"{last} (its output is in {log})"


def _beside(folder: Path, suffix: str) -> Path:
    return folder.with_name(f"{folder.name}.{suffix}")
