"""How long the earlier runs that a run started from were trained."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from czsl_core import Job, RunFolder, Selection

_FILE = "lineage.json"


@dataclass(frozen=True)
class Schedule:
    """How a run was trained. The defaults are those of one that kept its untrained weights."""

    epochs: int = 0
    kept_epoch: int = 0
    phases: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Lineage:
    """What is known of the runs whose weights came down to a job."""

    longest: Schedule
    is_complete: bool
    """If not, one of the runs is gone, and may have been trained for longer."""


def lineage_of(job: Job) -> Lineage:
    """Gather the lineage from the earlier runs that are still there, and from what they stored."""
    schedules = []
    is_complete = False
    start = job.settings["train.start_from"]
    for earlier in _earlier_runs(job):
        schedules.append(_schedule_of(earlier))
        start = earlier.info["settings"].get("train.start_from")
        if earlier.has(_FILE):
            stored = earlier.read(_FILE)
            schedules.append(Schedule(**stored["longest"]))
            is_complete |= stored["is_complete"]
    if not start or RunFolder(start).finished:
        is_complete = True
    longest = max(schedules, key=lambda schedule: schedule.epochs, default=Schedule())
    return Lineage(longest, is_complete)


def store_lineage(job: Job) -> None:
    """Keep the lineage in the job's folder, since the earlier runs may be moved or deleted."""
    job.store(_FILE, asdict(lineage_of(job)))


def _schedule_of(run: RunFolder) -> Schedule:
    kept = Selection.of_run(run)
    if not kept.epoch:
        return Schedule()
    return Schedule(run.info["settings"]["train.epochs"], kept.epoch, list(kept.phases))


def _earlier_runs(job: Job) -> Iterator[RunFolder]:
    """Yield the runs whose weights came down to the job, as far as they are still there."""
    backbone = job.model.extractor.backbone
    path = job.settings["train.start_from"]
    visited = set()
    while path and str(path) not in visited:
        visited.add(str(path))
        earlier = RunFolder(path)
        if not earlier.finished or earlier.info["backbone_digest"] != backbone.digest:
            return
        yield earlier
        path = earlier.info["settings"].get("train.start_from")
