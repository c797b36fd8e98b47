"""The callback that trains a run's folds, calibrates it, and measures the calibration."""

import logging
from collections.abc import Mapping
from typing import Any

from czsl_core import Callback, Dataset, Evaluator, Job, Results, Settings, UserError
from czsl_core.cli import console
from czsl_deploy.calibration.calibration import Calibration, fit_calibration
from czsl_deploy.calibration.display import show_calibration
from czsl_deploy.calibration.familiarity import Familiarity
from czsl_deploy.calibration.metrics import calibration_metrics
from czsl_deploy.calibration.references import training_references, with_limit
from czsl_deploy.calibration.sketch import ScoreSketch, Sketch
from czsl_deploy.calibration.sketching import sketch_of, sketch_other_photos, sketch_split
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
        if not (self._calibrates(job) and is_trained(job)):
            return
        folds = calibration_folds(job)
        if folds:
            logger.info(
                f"Training {len(folds)} more models, each with other pairs held out, to calibrate "
                "the probabilities. --set train.calibration_folds=0 saves that time."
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
            split: sketch_of(rows, job.dataset, split)
            for (split, _, name), rows in results.observed.items()
            if name == _SKETCH
        }
        if job.folder.finished:
            self._measure_again(job, results, sketches)
        elif self.familiarity:
            self._calibrate(job, results, sketches, self.familiarity)
        if self.folds:
            results.metrics["folds"] = self.evidence.metrics

    @classmethod
    def show_metrics(cls, metrics: Mapping[str, Any]) -> None:
        for split in ("test", "val"):
            calibration = metrics.get(split, {}).get("open", {}).get("calibration")
            if calibration:
                show_calibration(split, calibration)
                break
        if "folds" in metrics:
            areas = ", ".join(f"{fold['closed']['exact']['auc']:.1f}" for fold in metrics["folds"])
            console.print(f"The folds' exact closed AUC: {areas}")

    def _calibrates(self, job: Job) -> bool:
        has_pairs = self.settings["evaluation.open_world"] or job.dataset.columns
        return bool(has_pairs and "val" in job.splits)

    def _calibrate(
        self, job: Job, results: Results, sketches: Mapping[str, Sketch], references: Familiarity
    ) -> None:
        """Fit and store a new run's calibration, and add how well it holds."""
        validation = sketches.get("val") or sketch_split(job, "val", references)
        familiarity = with_limit(references, job.dataset, validation.distance)
        held_out = [validation, *self.evidence.sketches]
        calibration = fit_calibration(held_out, familiarity, job.dataset.vocabulary, results.biases)
        _add_metrics(results, calibration, sketches, job, results.biases)
        job.store(CALIBRATION, calibration.tensors())

    def _measure_again(self, job: Job, results: Results, sketches: Mapping[str, Sketch]) -> None:
        """Add how well a finished run's calibration holds on the photos that are scored now."""
        calibration = read_calibration(job.folder, job.runtime.device)
        if job.is_reweighted or not (calibration and self.settings["evaluation.open_world"]):
            return
        if job.scored and job.scored.lacking.any():
            sketches = {
                split: sketch_other_photos(job, job.scored, split, calibration.familiarity)
                for split in job.splits
            }
        _add_metrics(results, calibration, sketches, job, job.folder.info["biases"])


def _add_metrics(
    results: Results,
    calibration: Calibration,
    sketches: Mapping[str, Sketch],
    job: Job,
    biases: Mapping[str, float],
) -> None:
    """Add to each split's open world how well the calibration holds at the run's own `biases`."""
    column_biases = job.dataset.vocabulary.column_biases(biases, "open")
    for split, sketch in sketches.items():
        true_names = None
        if job.scored:
            true_names = job.scored.names[job.scored.dataset.ids(split)]
        judged = calibration.judge(sketch, column_biases)
        metrics = calibration_metrics(judged, calibration, job.dataset, true_names)
        if metrics:
            results.metrics.setdefault(split, {}).setdefault("open", {})["calibration"] = metrics
