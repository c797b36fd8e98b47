"""Finding out before a sweep trains anything whether its runs will have the `--metric`."""

import logging
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch

from czsl_core import (
    PATHS,
    Choice,
    Dataset,
    DataSettings,
    Embeddings,
    RunFolder,
    Settings,
    UserError,
    list_parts,
    score,
    testing,
    utils,
)
from czsl_tools.metric import PROTOCOL, Metric, figures_of

logger = logging.getLogger(__name__)

_ADDED_LATER = ("columns.", "calibration.", "threshold")
"""How the names begin that a run adds to the protocol's, depending on its data and settings."""


def evaluator_of(metric: Metric) -> str | None:
    """Return the evaluator that a metric needs, or None for a figure that czsl itself gives.

    Raises:
        UserError: It is neither, so that no run can have it.
    """
    if metric.name in _protocol_names() or metric.name.startswith(_ADDED_LATER):
        return None
    name = metric.evaluator or ""
    entries = list_parts("evaluator", name)
    if entries and all(entry.spec != name for entry in entries):
        figure = metric.name.partition(".")[2]
        spellings = " or ".join(f"'{entry.spec}.{figure}'" for entry in entries)
        raise UserError(f"Write the metric '{metric.name}' as {spellings}.")
    if entries:
        return name
    evaluators = [entry.spec for entry in list_parts("evaluator") if entry.name != PROTOCOL]
    problem = f"Unknown metric '{metric.name}'."
    if metric.evaluator is None or not any(each.startswith(name) for each in _protocol_names()):
        problem += " For an evaluator in a file, add --plugin FILE."
    raise metric.unknown([*_protocol_names(), *(f"{each}.NAME" for each in evaluators)], problem)


def evaluator_choice(metric: Metric, settings: Settings) -> Choice | None:
    """Return the evaluator of a run that gives the metric, if the run has one."""
    for choice in settings.of_kind("evaluator"):
        if choice.name == metric.evaluator:
            return choice
    return None


def check_figure(
    metric: Metric,
    runs: Mapping[Path, Settings],
    datasets: Mapping[DataSettings, Dataset],
) -> None:
    """Raise `UserError` if the runs, given by their folders, will lack the metric.

    An evaluator's names are found by trying it on random scores for the data's own labels.
    """
    if any(_is_stored(metric, RunFolder(path)) for path in runs):
        return
    if metric.name.startswith("columns."):
        _check_column(metric, list(datasets.values()))
    if evaluator_of(metric) is None:
        return
    names: set[str] = set()
    tried = []
    for settings in runs.values():
        choice = evaluator_choice(metric, settings)
        top_k = settings["evaluation.top_k"]
        if choice is None or (choice.options, settings.config.data, top_k) in tried:
            continue
        tried.append((choice.options, settings.config.data, top_k))
        try:
            result = testing.evaluate(
                choice.cls,
                _random_case(datasets[settings.config.data]),
                options=dict(choice.options),
                top_k=top_k,
            )
        except Exception as error:  # It may need a real model. A run will show any true fault.
            logger.info(f"'{metric.name}' cannot be checked yet: {utils.first_line(error)}")
            return
        # A figure that is None for these scores may be a number for a model's.
        entry = {choice.name: _with_zero_for_none(result)}
        if metric.value(entry) is not None:
            return
        names.update(figures_of(entry))
    problem = f"The evaluator '{metric.evaluator}' gives no number named '{metric.name}'."
    if any(dataset.columns or dataset.other_attributes for dataset in datasets.values()):
        # The trial has one attribute per photo, so a real run may give further names.
        logger.warning(f"In a trial on random scores: {metric.unknown(names, problem)}")
        return
    raise UserError(
        f"{metric.unknown(names, problem)} If only a trained model gives that name, sweep with "
        f"--evaluator {metric.evaluator}, and give --metric to `czsl compare`."
    )


@cache
def _protocol_names() -> tuple[str, ...]:
    return tuple(figures_of(score(np.eye(2), [[0, 0], [0, 1]], [True, False], [0, 1])))


def _is_stored(metric: Metric, folder: RunFolder) -> bool:
    if not folder.finished:
        return False
    return any(metric.value(entry) is not None for entry in folder.metrics["val"].values())


def _check_column(metric: Metric, datasets: Sequence[Dataset]) -> None:
    columns = [column for dataset in datasets for column in dataset.columns]
    if not columns:
        raise UserError(f"'{metric.name}' is for data that is read with --attribute-columns.")
    names = [f"columns.{column}.{name}" for column in columns for name in _protocol_names()]
    if metric.name not in names:
        problem = f"Unknown metric '{metric.name}'. The columns are {utils.listed(columns)}."
        raise metric.unknown(names, problem)


def _with_zero_for_none(result: object) -> object:
    if isinstance(result, dict):
        return {key: _with_zero_for_none(value) for key, value in result.items()}
    if result is None or isinstance(result, float):
        return 0.0
    return result


def _random_case(dataset: Dataset) -> testing.ScoreCase:
    """Return random scores in the validation split's closed world, for one photo of each pair."""
    seen = torch.from_numpy(dataset.pair_mask("train"))
    is_candidate = seen | torch.from_numpy(dataset.pair_mask("val"))
    pairs = is_candidate.nonzero()
    has_photo = torch.zeros_like(seen)
    labels = torch.from_numpy(dataset.labels[dataset.ids("val")])
    has_photo[labels[:, 0], labels[:, 1]] = True
    truth = has_photo[is_candidate].nonzero()[:, 0]
    generator = torch.Generator().manual_seed(0)
    embeddings = torch.randn(len(truth), 8, generator=generator)
    split = testing.SplitCase(
        attributes=len(dataset.attributes),
        objects=len(dataset.objects),
        seen_pairs=seen.nonzero(),
        unseen_pairs=(is_candidate & ~seen).nonzero(),
        train_labels=torch.from_numpy(dataset.labels[dataset.ids("train")]),
        attribute_names=dataset.attributes,
        object_names=dataset.objects,
    )
    return testing.ScoreCase(
        scores=torch.randn(len(truth), len(pairs), generator=generator),
        pairs=pairs,
        seen=seen[is_candidate],
        truth=truth,
        split=split,
        embeddings=Embeddings(**dict.fromkeys(PATHS, embeddings), extras={}),
    )
