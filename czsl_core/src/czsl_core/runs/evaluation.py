"""Evaluating a run: after its training, or later, on its own photos or on others."""

from collections.abc import Collection, Sequence
from typing import Any

from czsl_core.common.errors import UserError
from czsl_core.data.dataset import Dataset
from czsl_core.data.provider import data_provider
from czsl_core.evaluation.loop import Results
from czsl_core.model.assembly import (
    build_adaptation,
    build_evaluators,
    look_up_words,
    rate_feasibility,
)
from czsl_core.plugins.registry import registry
from czsl_core.runs.callback import Callback, build_callbacks
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.job import Job
from czsl_core.settings.settings import Settings


class FinalEvaluation:
    """The evaluation of a job on all its splits and worlds, with the run's evaluators."""

    def __init__(self, job: Job, trained_on: Dataset | None = None) -> None:
        self.job, self.trained_on = job, trained_on or job.dataset
        self.evaluators = build_evaluators(job.settings, self.trained_on, job.model)
        self.adaptation = build_adaptation(job.settings, self.trained_on, job.model)

    def run(self, callbacks: Sequence[Callback], results: Results, filters: bool = True) -> None:
        """Add the metrics to `results`. Without `filters`, the feasible world is left out."""
        job = self.job
        if splits := [split for split in job.splits if len(job.dataset.ids(split))]:
            # First, so that a callback can refuse before any photo is scored.
            observers = {k: v for each in callbacks for k, v in each.observers(job).items()}
            loop = job.evaluation(*splits)
            ratings = rate_feasibility(job.settings, self.trained_on, job.model, job.words)
            ratings = ratings if filters else None
            loop.evaluate(splits, self.evaluators, ratings, results, self.adaptation, observers)
        for callback in callbacks:
            callback.after_evaluate(job, results)


def evaluate_again(
    trained: Job, settings: Settings, data_keys: Collection[str] | None, other_words: bool
) -> dict[str, Any]:
    """Return a finished run's metrics under `settings`.

    Args:
        trained: The run's own job.
        settings: Its settings, with the changes of this evaluation.
        data_keys: For other photos, the data settings that the user gave. None means the run's own.
        other_words: Whether to look the word vectors up anew.
    """
    if other_words and not any(choice.cls.uses_words for choice in settings.of_kind("filter")):
        raise UserError("--words would have no effect, since the filter uses no word vectors.")
    folder, own = trained.folder, trained.dataset
    job = Job(settings, own, trained.model, trained.runtime, folder, folder.words)
    if data_keys is None:
        folder.require_held_out("be scored on, unless you give others with --data")
    else:
        job.scored = data_provider().for_evaluation(folder, settings.config.data, data_keys)
        job.dataset = job.scored.known
    with job.runtime.working():
        if other_words or job.words is None:
            job.words = look_up_words(settings, own, job.model.extractor.backbone)
        for callback in (callbacks := build_callbacks(settings)):
            callback.setup(job)
        seen = job.dataset.is_seen(job.dataset.labels[job.dataset.ids("val")])
        if can_choose := len(set(seen.tolist())) == 2:
            results = _fixed_biases(folder, trained.settings, settings, job.dataset)
        else:
            results = _stored_choices(folder, trained.settings, settings, other_words)
        # Without validation photos, a threshold would be chosen on those that are scored.
        FinalEvaluation(job, own).run(
            callbacks, results, can_choose or results.threshold is not None
        )
    if not results.metrics:
        raise UserError("The run lacks a label of every one of these photos.")
    left_out = job.scored and job.scored.left_out
    return results.metrics | {"left_out": dict(left_out)} if left_out else results.metrics


def _bias_keys() -> list[str]:
    """Return the settings that the biases depend on. A plugin's may, if a resume must keep it."""
    added = (setting for setting, _ in registry().settings.values() if setting.on_resume == "fixed")
    keys = [setting.key for setting in added if setting.key.startswith("evaluation.")]
    return ["evaluation.top_k", "evaluation.bias", *keys]


def _fixed_biases(folder: RunFolder, trained: Settings, now: Settings, dataset: Dataset) -> Results:
    """Return the biases that a callback chose for the run, if they hold for this evaluation."""
    rules = [[each[key] for key in _bias_keys()] for each in (trained, now)]
    val = [{each.digests[row] for row in each.ids("val")} for each in (dataset, folder.dataset)]
    if not (folder.info["fixed_biases"] and rules[0] == rules[1] and val[0] == val[1]):
        return Results()
    biases = folder.info["biases"].items()
    return Results(biases={k: v for k, v in biases if k.partition("/")[0] in ("closed", "open")})


def _stored_choices(
    folder: RunFolder, trained: Settings, settings: Settings, other_words: bool
) -> Results:
    """Return the run's stored biases and threshold, for data without a validation split."""
    info, now, before = folder.info, settings.flat(), trained.flat()
    keys = _bias_keys() + [f"evaluation.{k}" for k in ("open_world", "feasibility", "threshold")]
    keys += [key for key in now if {"filter", "adaptation"} & set(key.split(".")[:2])]
    changed = [key.rpartition(".")[2] for key in keys if now[key] != before.get(key)]
    if changed or other_words:
        raise UserError(
            f"This data has no seen and unseen validation photos on which to choose a bias "
            f"for another {changed[0] if changed else 'word source'}. Give it a split column."
        )
    return Results(biases=dict(info["biases"]), threshold=info["feasibility_threshold"])
