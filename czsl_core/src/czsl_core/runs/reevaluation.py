"""Evaluating a finished run again: with other settings, or on other photos."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from czsl_core.common.errors import UserError
from czsl_core.common.options import flatten
from czsl_core.data.dataset import Dataset
from czsl_core.data.provider import data_provider
from czsl_core.evaluation.results import Results
from czsl_core.model.assembly import look_up_words
from czsl_core.plugins.registry import registry
from czsl_core.runs.callback import build_callbacks
from czsl_core.runs.evaluation import FinalEvaluation
from czsl_core.runs.job import Job
from czsl_core.runs.score_weights import reweighted, split_score_weights
from czsl_core.settings.layers import data_path, refuse_other_keys
from czsl_core.settings.settings import Settings

logger = logging.getLogger(__name__)

_FLAGS = ("evaluator", "top_k", "feasibility", "words", "filter", "adaptation")
_TABLES = ("data", "evaluation", "evaluator", "filter", "adaptation", "words", "paths")


@dataclass(frozen=True)
class _Changes:
    """How an evaluation differs from the run's own."""

    settings: Settings
    data_keys: set[str] | None
    """For other photos, the data settings that the user gave. None means the run's own photos."""
    other_words: bool
    """Whether the word vectors are looked up anew."""
    score_weights: dict[str, float]


def evaluate_again(
    trained: Job, data: Any, overrides: Mapping[str, Any], flags: Mapping[str, Any]
) -> dict[str, Any]:
    """Return a finished run's metrics, by split and world.

    Args:
        trained: The run's own job, which is left as it was.
        data: Other photos to score, or None for the run's own.
        overrides: Settings by their `--set` keys.
        flags: The other keywords of `Run.evaluate`.
    """
    changes = _read_changes(trained, data, overrides, flags)
    job = _job_for(trained, changes)
    with job.runtime.working(), reweighted(job.model, changes.score_weights):
        results = _evaluate(job, trained, changes)
    if changes.score_weights:
        _drop_calibration(results)
    if not results.metrics:
        raise UserError("The run lacks a label of every one of these photos.")
    if job.scored and job.scored.left_out:
        return results.metrics | {"left_out": dict(job.scored.left_out)}
    return results.metrics


def _read_changes(
    trained: Job, data: Any, overrides: Mapping[str, Any], flags: Mapping[str, Any]
) -> _Changes:
    added_flags = [name for name, setting in registry().flags().items() if setting.in_evaluate]
    unknown = sorted(flags.keys() - {*_FLAGS, *added_flags})
    if unknown:
        raise UserError(f"An evaluation takes no argument '{unknown[0]}'.")
    score_weights, overrides = split_score_weights(trained.model, overrides)
    refuse_other_keys(overrides, _TABLES)
    config = trained.settings.config
    other_words = bool(flags["words"])
    has_filter = flags["feasibility"] or flags["filter"] or config.evaluation.feasibility
    if other_words and not has_filter:
        raise UserError("In an evaluation, --words is for --feasibility.")
    data_keys = None
    if data is not None:
        data_keys = {key.removeprefix("data.") for key in flatten(overrides)}
        overrides = data_provider().overrides_for(config.data, Path(data_path(data)), overrides)
    elif any(key.startswith("data.") for key in overrides):
        raise UserError("Flags on how to read data need --data.")
    settings = trained.settings_with(overrides, **flags)
    if other_words and not any(choice.cls.uses_words for choice in settings.of_kind("filter")):
        raise UserError("--words would have no effect, since the filter uses no word vectors.")
    return _Changes(settings, data_keys, other_words, score_weights)


def _job_for(trained: Job, changes: _Changes) -> Job:
    folder = trained.folder
    settings = changes.settings
    job = Job(settings, trained.dataset, trained.model, trained.runtime, folder, folder.words)
    job.is_reweighted = bool(changes.score_weights)
    if changes.data_keys is None:
        folder.require_held_out("be scored on, unless you give others with --data")
    else:
        job.scored = data_provider().for_evaluation(folder, settings.config.data, changes.data_keys)
        job.dataset = job.scored.known
    return job


def _evaluate(job: Job, trained: Job, changes: _Changes) -> Results:
    if changes.other_words or job.words is None:
        job.words = look_up_words(job.settings, trained.dataset, job.model.extractor.backbone)
    callbacks = build_callbacks(job.settings)
    for callback in callbacks:
        callback.setup(job)
    is_seen = job.dataset.is_seen(job.dataset.labels[job.dataset.ids("val")])
    can_choose = bool(is_seen.any() and not is_seen.all())
    if can_choose:
        results = _fixed_biases(trained, changes, job.dataset)
    else:
        results = _stored_choices(trained, changes)
    # Without validation photos, a threshold would be chosen on those that are scored.
    filters = can_choose or results.threshold is not None
    FinalEvaluation(job, trained.dataset).run(callbacks, results, filters)
    return results


def _bias_keys() -> list[str]:
    """Return the settings that the biases depend on. A plugin's may, if a resume must keep it."""
    keys = ["evaluation.top_k", "evaluation.bias"]
    for setting, _ in registry().settings.values():
        if setting.on_resume == "fixed" and setting.key.startswith("evaluation."):
            keys.append(setting.key)
    return keys


def _fixed_biases(trained: Job, changes: _Changes, dataset: Dataset) -> Results:
    """Return the biases that a callback chose for the run, if they hold for this evaluation."""
    folder = trained.folder
    same_rule = all(trained.settings[key] == changes.settings[key] for key in _bias_keys())
    same_photos = _validation_photos(dataset) == _validation_photos(folder.dataset)
    if changes.score_weights or not (folder.info["fixed_biases"] and same_rule and same_photos):
        return Results()
    biases = {
        key: bias
        for key, bias in folder.info["biases"].items()
        if key.partition("/")[0] in ("closed", "open")
    }
    return Results(biases=biases)


def _validation_photos(dataset: Dataset) -> set[str]:
    return {dataset.digests[row] for row in dataset.ids("val")}


def _stored_choices(trained: Job, changes: _Changes) -> Results:
    """Return the run's stored biases and threshold, for data without a validation split."""
    before = trained.settings.flat()
    now = changes.settings.flat()
    keys = [
        *_bias_keys(),
        "evaluation.open_world",
        "evaluation.feasibility",
        "evaluation.threshold",
    ]
    keys += [key for key in now if {"filter", "adaptation"} & set(key.split(".")[:2])]
    changed = [key.rpartition(".")[2] for key in keys if now[key] != before.get(key)]
    if changes.other_words:
        changed.append("word source")
    if changes.score_weights:
        changed.append("score weight")
    if changed:
        raise UserError(
            f"This data has no seen and unseen validation photos on which to choose a bias "
            f"for another {changed[0]}. Give it a split column."
        )
    info = trained.folder.info
    return Results(biases=dict(info["biases"]), threshold=info["feasibility_threshold"])


def _drop_calibration(results: Results) -> None:
    """Leave out the figures on the run's calibration, which was fitted to other scores."""
    for split in ("val", "test"):
        for metrics in results.metrics.get(split, {}).values():
            metrics.pop("calibration", None)
    logger.info(
        "With other score weights, the biases are chosen again on validation data. The run's "
        "calibration does not hold for these scores, and is left out."
    )
