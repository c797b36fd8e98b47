"""Calibration folds: more held-out pairs for the bias and the thresholds."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from czsl_core import ZERO_SHOT, Dataset, Job, Outcome
from czsl_data import fold_datasets
from czsl_deploy.folds.evidence import FoldEvidence, fit_fold, log_fold, pooled, scored_worlds
from czsl_deploy.retraining.lineage import lineage_of

logger = logging.getLogger(__name__)

_ENOUGH_PAIRS = 200
"""A validation split with this many unseen pairs needs no folds."""
_FEWEST_PHOTOS = 30


def calibration_folds(job: Job) -> list[Dataset]:
    """Return the folds that `train.calibration_folds` asks for, where they can add evidence."""
    settings = job.settings
    dataset = job.dataset
    unseen_pairs = (~dataset.is_seen(dataset.pairs["val"])).sum()
    if settings["train.folds"] or unseen_pairs >= _ENOUGH_PAIRS:
        return []
    return fold_datasets(dataset, settings.config.data, settings["train.calibration_folds"])


def train_folds(job: Job, datasets: Sequence[Dataset], folder: Path | None) -> FoldEvidence:
    """Train a model on each fold as `job` was trained, and score its held-out photos.

    Args:
        job: The trained run.
        datasets: The folds.
        folder: Where the folds' checkpoints go, if anywhere. Those that it holds are resumed.
    """
    evidence = FoldEvidence()
    template = _from_fresh_weights(job)
    for number, dataset in enumerate(datasets, 1):
        started = time.perf_counter()
        fold = replace(template.fork(dataset), selection=replace(template.selection))
        checkpoint = folder / f"calibration-{number}.safetensors" if folder else None
        fit_fold(fold, checkpoint, validate=False)
        evidence.add(fold, ("closed", "open"))
        log_fold(f"Calibration fold {number} of {len(datasets)}", dataset, started)
    return evidence


def is_trained(job: Job) -> bool:
    """Return whether the job's model has learnt from photos, itself or in an earlier run."""
    return bool(_from_fresh_weights(job).selection.epoch)


def _from_fresh_weights(job: Job) -> Job:
    """Return the job with the epochs that its model would have taken from fresh weights.

    Folds cannot start from an earlier run's weights, which have met their held-out photos. After a
    short update, they train as long as the longest of the runs that it came from.
    """
    if any(term.startswith(ZERO_SHOT) for term in job.selection.score_weights):
        return job
    config = job.settings.config
    longest = lineage_of(job).longest
    if longest.epochs <= config.train.epochs:
        return job
    train = config.train.model_copy(update={"epochs": longest.epochs})
    settings = replace(job.settings, config=config.model_copy(update={"train": train}))
    phases = [min(phase, len(train.phase_ends)) for phase in longest.phases]
    selection = replace(job.selection, epoch=longest.kept_epoch, phases=phases)
    return replace(job, settings=settings, selection=selection)


def pooled_biases(job: Job, evidence: FoldEvidence) -> dict[str, float]:
    """Choose each world's bias on the validation split and the folds together."""
    loop = job.evaluation("val")
    biases: dict[str, float] = {}
    rule = cautious_bias if loop.settings.bias in ("auto", "balanced") else None
    for world in scored_worlds(job):
        outcome = pooled([loop.validation_outcome(world), *evidence.outcomes[world]])
        biases |= loop.choose_biases(outcome, world, rule)
    return biases


def cautious_bias(outcome: Outcome) -> float | None:
    """Return the lowest bias whose harmonic mean is within 2% of the best, weighing pairs by √n.

    The peak is flat, and most photos in use are of seen pairs, which a lower bias favours. With
    too few photos to find the peak, it returns None.
    """
    if min(outcome.seen.sum(), (~outcome.seen).sum()) < _FEWEST_PHOTOS:
        return None
    _, pair, counts = outcome.labels.unique(dim=0, return_inverse=True, return_counts=True)
    biases = outcome.biases()
    seen, unseen = outcome.accuracies(biases, counts[pair].double().rsqrt())
    means = (2 * seen * unseen / (seen + unseen)).nan_to_num()
    return float(biases[means >= 0.98 * means.max()][0])
