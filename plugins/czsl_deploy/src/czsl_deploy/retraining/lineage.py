"""The earlier runs that a run started from."""

from collections.abc import Iterator

from czsl_core import Job, RunFolder


def scheduled_epochs(run: RunFolder) -> int:
    """Return the epochs of a run's schedule, or 0 if it kept its untrained weights."""
    return run.info["settings"]["train.epochs"] if run.info["best_epoch"] else 0


def earlier_runs(job: Job) -> Iterator[RunFolder]:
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
