"""The folds' held-out predictions, and training one fold."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from czsl_core import Checkpoint, Dataset, Job, Outcome
from czsl_deploy.calibration.sketch import ScoreSketch, Sketch
from czsl_deploy.calibration.sketching import sketch_of

logger = logging.getLogger(__name__)


@dataclass
class FoldEvidence:
    outcomes: dict[str, list[Outcome]] = field(default_factory=dict)
    """By world, each fold's outcome."""
    sketches: list[Sketch] = field(default_factory=list)
    """Each fold's scores in the open world, to calibrate on."""
    metrics: list[dict[str, Any]] = field(default_factory=list)

    def add(self, fold: Job, worlds: Sequence[str]) -> None:
        """Score a trained fold's held-out photos, once in each world, and keep the results."""
        sketch = ScoreSketch(fold.model.context)
        results = fold.evaluation("val").validation_pass(worlds, {"sketch": sketch})
        for world in worlds:
            self.outcomes.setdefault(world, []).append(results.outcomes["val", world])
        for rows in results.observed.values():
            self.sketches.append(sketch_of(rows, fold.dataset, "val"))


def log_fold(name: str, dataset: Dataset, started: float) -> None:
    """Log a finished fold in one line. It `started` at that `time.perf_counter`."""
    held_out = (~dataset.is_seen(dataset.pairs["val"])).sum()
    logger.info(f"{name}: {held_out:,} pairs held out, {time.perf_counter() - started:.0f} s")


def scored_worlds(job: Job) -> list[str]:
    if job.settings.config.evaluation.open_world:
        return ["closed", "open"]
    return ["closed"]


def pooled(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome(
        pairs=torch.cat([each.pairs for each in outcomes]),
        scores=torch.cat([each.scores for each in outcomes]),
        seen=torch.cat([each.seen for each in outcomes]),
    )


def fit_fold(
    job: Job, path: Path | None, validate: bool, on_epoch_end: Callable[[], None] = lambda: None
) -> None:
    """Train a fold's model.

    Args:
        job: The fold.
        path: Where to keep its checkpoint, if anywhere. One that is there is resumed.
        validate: Score its held-out photos after each epoch.
        on_epoch_end: Called before each checkpoint is written.
    """
    if not job.runtime.is_main:
        path = None
    stored = Checkpoint()
    if path and path.exists():
        stored = Checkpoint.read(path)
    job.checkpoint = job.runtime.from_main(stored)

    def store() -> None:
        if path:
            on_epoch_end()
            job.checkpoint.write(path)

    job.fit(store, validate)
