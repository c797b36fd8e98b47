"""The evaluation of a trained model on all its splits and worlds."""

from collections.abc import Sequence

from czsl_core.data.dataset import Dataset
from czsl_core.evaluation.results import Results
from czsl_core.model.assembly import build_adaptation, build_evaluators, rate_feasibility
from czsl_core.parts.evaluator import Evaluator
from czsl_core.runs.callback import Callback
from czsl_core.runs.job import Job


class FinalEvaluation:
    """The evaluation of a job with the run's evaluators, filter and adaptation.

    Args:
        job: The model, with the data to score.
        trained_on: The data that the model was trained on, if that is not the job's.
    """

    def __init__(self, job: Job, trained_on: Dataset | None = None) -> None:
        self.job = job
        self.trained_on = trained_on or job.dataset
        self.evaluators = build_evaluators(job.settings, self.trained_on, job.model)
        self.adaptation = build_adaptation(job.settings, self.trained_on, job.model)

    def run(self, callbacks: Sequence[Callback], results: Results, filters: bool = True) -> None:
        """Add the metrics to `results`. Without `filters`, the feasible world is left out."""
        job = self.job
        splits = [split for split in job.splits if len(job.dataset.ids(split))]
        if splits:
            # First, so that a callback can refuse before any photo is scored.
            observers: dict[str, Evaluator] = {}
            for callback in callbacks:
                observers.update(callback.observers(job))
            loop = job.evaluation(*splits)
            ratings = None
            if filters:
                ratings = rate_feasibility(job.settings, self.trained_on, job.model, job.words)
            loop.evaluate(splits, self.evaluators, ratings, results, self.adaptation, observers)
        for callback in callbacks:
            callback.after_evaluate(job, results)
