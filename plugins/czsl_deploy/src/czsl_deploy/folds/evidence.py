"""The folds' held-out predictions, and training one fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from czsl_core import Checkpoint, Job, Outcome
from czsl_deploy.calibration.fitting import with_row_facts
from czsl_deploy.calibration.sketch import Rows, ScoreSketch


@dataclass
class FoldEvidence:
    outcomes: dict[str, list[Outcome]] = field(default_factory=dict)
    """By world, each fold's outcome."""
    sketches: list[Rows] = field(default_factory=list)
    """Each fold's scores in the open world, to calibrate on."""
    metrics: list[dict[str, Any]] = field(default_factory=list)

    def add(self, fold: Job, worlds: Sequence[str]) -> None:
        """Score a trained fold's held-out photos, once in each world, and keep the results."""
        sketch = ScoreSketch(fold.model.context)
        results = fold.evaluation("val").validation_pass(worlds, {"sketch": sketch})
        for world in worlds:
            self.outcomes.setdefault(world, []).append(results.outcomes["val", world])
        for rows in results.observed.values():
            self.sketches.append(with_row_facts(rows, fold.dataset, "val"))


def pooled(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome(
        pairs=torch.cat([each.pairs for each in outcomes]),
        scores=torch.cat([each.scores for each in outcomes]),
        seen=torch.cat([each.seen for each in outcomes]),
    )


def fit_fold(
    job: Job, path: Path | None, validate: bool, on_epoch_end: Callable[[], None] = lambda: None
) -> None:
    """Train a fold's model. With a `path`, keep its checkpoint there, and go on from any it has."""
    own = path if job.runtime.is_main else None
    stored = Checkpoint.read(own) if own and own.exists() else Checkpoint()
    job.checkpoint = job.runtime.from_main(stored)

    def store() -> None:
        if own:
            on_epoch_end()
            job.checkpoint.write(own)

    job.fit(store, validate)
