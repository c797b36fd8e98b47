"""Cross-validation over pairs: it chooses the epoch, the score's weights and the bias."""

import logging
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import save
from torch import Tensor

from czsl_core import (
    SPLITS,
    Checkpoint,
    Dataset,
    Job,
    Settings,
    read_tensors,
)
from czsl_core.utils import write_bytes
from czsl_data import CannotSplit, fold_datasets
from czsl_deploy.folds.evidence import FoldEvidence, fit_fold, log_fold, pooled, scored_worlds

logger = logging.getLogger(__name__)

_SNAPSHOTS = 10
"""The most epochs to choose among. Each fold keeps its weights on disk for each."""
_FACTOR = 3


def selection_folds(dataset: Dataset, settings: Settings) -> list[Dataset]:
    """Return the folds that `train.folds` asks for, or raise `UserError` if the data has fewer."""
    count = settings["train.folds"] or 0
    folds = fold_datasets(dataset, settings.config.data, count)
    if len(folds) == count:
        return folds
    pairs = len(np.unique(dataset.labels[dataset.splits != SPLITS.index("test")], axis=0))
    advice = "Ask for fewer folds." if len(folds) > 1 else "Leave out --folds."
    raise CannotSplit(
        f"The {pairs:,} pairs of training and validation are too few for {count} folds. Each "
        f"needs two pairs of its own to hold out, and spare photos of the others. {advice}"
    )


def cross_validate(job: Job, datasets: Sequence[Dataset]) -> FoldEvidence:
    """Train a model on each fold, and fill in `job.selection` from all of them together.

    The folds' checkpoints go into the run's folder, and those that it holds are resumed.
    """
    chosen = job.selection
    total = job.settings.config.train.epochs
    folds = []
    epochs = sorted({math.ceil(total * (i + 1) / _SNAPSHOTS) for i in range(_SNAPSHOTS)})
    for number, dataset in enumerate(datasets, 1):
        started = time.perf_counter()
        folds.append(_Fold(job, dataset, job.folder.scratch / str(number)))
        folds[-1].train(epochs)
        log_fold(f"Fold {number} of {len(datasets)}", dataset, started)
    chosen.epoch = 0
    if total:
        chosen.epoch = max(epochs, key=lambda e: (sum(fold.merits[e - 1] for fold in folds), e))
        for fold in folds:
            fold.load(chosen.epoch)
    weights = chosen.score_weights = _choose_weights(folds)
    evidence = FoldEvidence(metrics=[fold.describe() for fold in folds])
    loop = folds[0].loop
    for fold in folds:
        with fold.on_device(weights):
            evidence.add(fold.job, scored_worlds(job))
    for world, outcomes in evidence.outcomes.items():
        chosen.biases |= loop.choose_biases(pooled(outcomes), world)
        for own, outcome in zip(evidence.metrics, outcomes, strict=True):
            own[world] = loop.metrics_at(outcome, world, chosen.biases)
    terms = ", ".join(f"{term} {weight:.3g}" for term, weight in weights.items())
    logger.info(f"The folds choose epoch {chosen.epoch}, and the score weights {terms}.")
    return evidence


class _Fold:
    """One fold's model. It is on the device only while it works, so that one fits at a time.

    A frozen backbone is the run's own, shared by all folds, and stays where it is.
    """

    def __init__(self, run: Job, dataset: Dataset, folder: Path) -> None:
        self.job = run.fork(dataset)
        self.folder = folder
        self.model = self.job.model
        self.loop = self.job.evaluation("val")
        self._shares_backbone = self.model.extractor.backbone is run.model.extractor.backbone
        self.areas: list[float] = []
        """The exact validation AUC after each epoch."""
        self.merits: list[float] = []
        """The run's `train.metric` after each epoch, signed so that higher is better."""

    def train(self, snapshots: Sequence[int]) -> None:
        def keep_snapshot() -> None:
            epoch = len(self.job.checkpoint.history)
            if epoch in snapshots:
                write_bytes(self.folder / f"{epoch}.safetensors", save(self.job.checkpoint.weights))

        self.job.selection.epoch = self.job.settings["train.epochs"]
        fit_fold(self.job, self.folder / "checkpoint.safetensors", True, keep_snapshot)
        validations = [entry["val"] for entry in self.job.checkpoint.history]
        self.areas = [metrics["exact"]["auc"] for metrics in validations]
        self.merits = [self.job.metric.merit(metrics) for metrics in validations]
        self.job.checkpoint = Checkpoint()  # The optimiser's state may be on the device.
        self.model.zero_grad()
        self._leave_device()

    def load(self, epoch: int) -> None:
        weights: dict[str, Tensor] = {}
        if self.job.runtime.is_main:
            weights, _ = read_tensors(self.folder / f"{epoch}.safetensors")
        self.model.load_state(self.job.runtime.from_main(weights), {})

    def merit(self, weights: dict[str, float]) -> float:
        with self.on_device(weights):
            return self.job.metric.merit(self.job.validate(self.loop))

    @contextmanager
    def on_device(self, weights: dict[str, float]) -> Iterator[None]:
        self.model.to(self.job.runtime.device).set_score_weights(weights)
        try:
            yield
        finally:
            self._leave_device()

    def _leave_device(self) -> None:
        for module in self.model.children():
            if not (self._shares_backbone and module is self.model.extractor):
                module.cpu()

    def describe(self) -> dict[str, Any]:
        dataset = self.loop.dataset
        unseen = dataset.pairs["val"][~dataset.is_seen(dataset.pairs["val"])]
        return {
            "held_out_pairs": [[dataset.attributes[a], dataset.objects[o]] for a, o in unseen],
            "training_photos": dataset.count_photos(dataset.ids("train")),
            "auc_by_epoch": self.areas,
        }


def _choose_weights(folds: Sequence[_Fold]) -> dict[str, float]:
    """Scale each term in turn, up to twice, while the mean gain passes its standard error."""
    weights = folds[0].model.score_weights()
    if len(weights) == 1:
        return weights
    merits = [fold.merit(weights) for fold in folds]
    for term, start in list(weights.items()):
        for factor in (1 / _FACTOR, _FACTOR):
            for power in (1, 2):
                trial = weights | {term: start * factor**power}
                tried = [fold.merit(trial) for fold in folds]
                gains = [new - old for new, old in zip(tried, merits, strict=True)]
                if not _is_clear_gain(gains):
                    break
                weights = trial
                merits = tried
            if weights[term] != start:
                break
    return weights


def _is_clear_gain(gains: Sequence[float]) -> bool:
    if not all(map(math.isfinite, gains)):  # A fold has no value of the metric.
        return False
    return statistics.mean(gains) > statistics.stdev(gains) / math.sqrt(len(gains))
