"""The callback that trains a run's folds, calibrates it, and measures the calibration."""

import logging
from collections.abc import Mapping
from typing import Any

from czsl_core import Callback, Dataset, Evaluator, Job, Results, Settings, UserError
from czsl_core.cli import console
from czsl_deploy.calibration.by_label import metrics_by_label
from czsl_deploy.calibration.calibration import Calibration
from czsl_deploy.calibration.display import show_calibration
from czsl_deploy.calibration.familiarity import Familiarity
from czsl_deploy.calibration.fitting import (
    column_biases,
    familiarity_of,
    fit_calibration,
    sketch_other_photos,
    sketch_split,
    training_references,
    with_row_facts,
)
from czsl_deploy.calibration.sketch import Rows, ScoreSketch
from czsl_deploy.calibration.storage import CALIBRATION, read_calibration
from czsl_deploy.folds.calibration_folds import (
    calibration_folds,
    is_trained,
    pooled_biases,
    train_folds,
)
from czsl_deploy.folds.cross_validation import cross_validate, selection_folds
from czsl_deploy.folds.evidence import FoldEvidence

logger = logging.getLogger(__name__)

_SKETCH = "sketch"


class Calibrate(Callback):
    """Fits probabilities and acceptance thresholds on validation photos and on any folds."""

    order = 20

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.folds: list[Dataset] = []
        self.evidence = FoldEvidence()
        self.familiarity: Familiarity | None = None

    def check_dataset(self, dataset: Dataset) -> None:
        settings = self.settings
        if not settings["train.refit_of"]:
            self.folds = selection_folds(dataset, settings)
        draws = dataset.is_drawn or self.folds or settings["train.calibration_folds"]
        if "data.split_seed" in settings.explicit and settings["data.split_seed"] and not draws:
            raise UserError(
                "--split-seed would have no effect: the data has its own split. Add --resplit."
            )

    def setup(self, job: Job) -> None:
        if self.settings["train.folds"] and self.settings["evaluation.bias"] == "auto":
            job.selection.bias_rule = "balanced"

    def before_fit(self, job: Job) -> None:
        if self.folds:
            self.evidence = cross_validate(job, self.folds)

    def after_fit(self, job: Job) -> None:
        if not job.selection.epoch and job.checkpoint.history:  # The trained model was not kept.
            self.evidence.sketches = []
        folds = calibration_folds(job) if self._calibrates(job) and is_trained(job) else []
        if folds:
            logger.info(
                f"Training {len(folds)} more models on other held-out pairs, for the bias and for "
                "--accept. --set train.calibration_folds=0 saves that time."
            )
            self.evidence = train_folds(job, folds, job.folder.scratch)
            job.selection.biases |= pooled_biases(job, self.evidence)

    def observers(self, job: Job) -> dict[str, Evaluator]:
        if job.folder.finished:
            stored = read_calibration(job.folder, job.runtime.device)
            self.familiarity = stored.familiarity if stored else None
        elif self._calibrates(job):
            self.familiarity = training_references(job)
        if self.familiarity is None:
            return {}
        return {_SKETCH: ScoreSketch(job.model.context, self.familiarity)}

    def after_evaluate(self, job: Job, results: Results) -> None:
        sketches = {
            split: with_row_facts(rows, job.dataset, split)
            for (split, _, name), rows in results.observed.items()
            if name == _SKETCH
        }
        if job.folder.finished:
            self._measure_again(job, results, sketches)
        elif self.familiarity:
            validation = sketches.get("val") or sketch_split(job, "val", self.familiarity)
            known = familiarity_of(self.familiarity.references, job.dataset, validation["distance"])
            held_out = [validation, *self.evidence.sketches]
            calibration = fit_calibration(held_out, known, job.dataset, results.biases)
            _add_metrics(results, calibration, sketches, job, results.biases)
            job.store(CALIBRATION, calibration.tensors())
        if self.folds:
            results.metrics["folds"] = self.evidence.metrics

    @classmethod
    def show_metrics(cls, metrics: Mapping[str, Any]) -> None:
        for split in ("test", "val"):
            if calibration := metrics.get(split, {}).get("open", {}).get("calibration"):
                show_calibration(split, calibration)
                break
        if folds := metrics.get("folds"):
            areas = ", ".join(f"{fold['closed']['exact']['auc']:.1f}" for fold in folds)
            console.print(f"The folds' exact closed AUC: {areas}")

    def _calibrates(self, job: Job) -> bool:
        has_pairs = self.settings["evaluation.open_world"] or job.dataset.columns
        return bool(has_pairs and "val" in job.splits)

    def _measure_again(self, job: Job, results: Results, sketches: Mapping[str, Rows]) -> None:
        """Add how well a finished run's calibration holds on the photos that are scored now."""
        calibration = read_calibration(job.folder, job.runtime.device)
        if not (calibration and self.settings["evaluation.open_world"]):
            return
        if job.scored and job.scored.lacking.any():
            known = calibration.familiarity
            sketches = {s: sketch_other_photos(job, job.scored, s, known) for s in job.splits}
        _add_metrics(results, calibration, sketches, job, job.folder.info["biases"])


def _add_metrics(
    results: Results,
    calibration: Calibration,
    sketches: Mapping[str, Rows],
    job: Job,
    biases: Mapping[str, float],
) -> None:
    """Add to each split's open world how well the calibration holds at the run's own `biases`."""
    dataset, scored = job.dataset, job.scored
    offsets = column_biases(biases, dataset, "open")
    for split, sketch in sketches.items():
        if metrics := calibration.metrics(sketch, offsets, dataset.columns):
            names = scored.names[scored.dataset.ids(split)] if scored else None
            by_label = metrics_by_label(sketch, calibration.temperatures, offsets, dataset, names)
            world = results.metrics.setdefault(split, {}).setdefault("open", {})
            world["calibration"] = metrics | {"labels": by_label}
