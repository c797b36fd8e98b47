"""The files of an evaluation: the closed world's scores, and each photo's answers."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from czsl_core import (
    Callback,
    Context,
    Dataset,
    Evaluator,
    Job,
    Outcome,
    Request,
    Results,
    ScoreBatch,
    Settings,
    UserError,
    utils,
)

logger = logging.getLogger(__name__)

_SUFFIXES = {"scores": ".npz", "answers": ".csv"}


class EvaluationFiles(Callback):
    """Writes the test split's `--scores` and `--answers`."""

    order = 90

    @classmethod
    def configure(cls, request: Request) -> Sequence[Mapping[str, Any]]:
        """Drop the files that a recipe names. They belong to the run that it came from."""
        return [_without_files(tables) for tables in request.recipe]

    @classmethod
    def validate(cls, settings: Settings) -> None:
        _check_settings(_files(settings, only_explicit=True), settings)

    @classmethod
    def enabled(cls, settings: Settings) -> bool:
        return bool(_files(settings, only_explicit=False))

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.files: dict[str, Path] = {}
        self.keeper: _ScoreKeeper | None = None

    def check_dataset(self, dataset: Dataset) -> None:
        self._check(_files(self.settings, only_explicit=False), dataset)

    def observers(self, job: Job) -> dict[str, Evaluator]:
        # A resumed run writes what it began with, and a later evaluation only what it is given.
        self.files = _files(self.settings, only_explicit=job.folder.finished)
        self._check(self.files, job.dataset)
        self.keeper = _ScoreKeeper(job.model.context) if "scores" in self.files else None
        return {"scores": self.keeper} if self.keeper else {}

    def after_evaluate(self, job: Job, results: Results) -> None:
        job.runtime.wait()
        if not job.runtime.is_main:
            return
        if self.keeper:
            arrays = self.keeper.arrays(job, results)
            with utils.atomic_target(self.files["scores"]) as partial, partial.open("wb") as file:
                np.savez(file, **arrays)
        if "answers" in self.files:
            utils.write_target(self.files["answers"], _answers(job, results))
        for name, path in self.files.items():
            logger.info(f"The test split's {name} are in {path}")

    def _check(self, files: Mapping[str, Path], dataset: Dataset) -> None:
        _check_settings(files, self.settings)
        for name, path in files.items():
            utils.check_target(path)
            if not len(dataset.ids("test")):
                raise UserError(f"--{name} needs test photos whose labels the run has.")


def _files(settings: Settings, only_explicit: bool) -> dict[str, Path]:
    """Return the files to write by flag: all of the run's, or only those of this command."""
    keys = {name: f"evaluation.{name}" for name in _SUFFIXES}
    return {
        name: settings[key]
        for name, key in keys.items()
        if settings[key] and (key in settings.explicit or not only_explicit)
    }


def _check_settings(files: Mapping[str, Path], settings: Settings) -> None:
    for name, path in files.items():
        if path.suffix.lower() != _SUFFIXES[name]:
            raise UserError(f"--{name} writes a {_SUFFIXES[name]} file, and not {path}.")
        if not settings["evaluation.test"]:
            raise UserError(f"--{name} is of the test split. Add --set evaluation.test=true.")


def _without_files(tables: Mapping[str, Any]) -> Mapping[str, Any]:
    evaluation = tables.get("evaluation")
    if not isinstance(evaluation, dict):
        return tables
    return {**tables, "evaluation": {k: v for k, v in evaluation.items() if k not in _SUFFIXES}}


class _ScoreKeeper(Evaluator):
    def __init__(self, context: Context) -> None:
        super().__init__(self.Options(), context)

    def observe(self, batch: ScoreBatch) -> dict[str, Tensor]:
        self.pairs, self.seen = batch.pairs.cpu(), batch.seen.cpu()  # The test split comes last.
        return {"scores": batch.scores, "truth": batch.truth}

    def summarize(self, outcome: Outcome, rows: Mapping[str, Tensor]) -> dict[str, Any]:
        return {}

    def arrays(self, job: Job, results: Results) -> dict[str, Any]:
        """Return the file's arrays. Each attribute column's own bias goes into the scores."""
        data = job.dataset
        rows = results.observed["test", "closed", "scores"]
        scores = rows["scores"]
        if data.columns:
            biases = [results.biases.get(f"closed/{column}", 0.0) for column in data.columns]
            own = torch.tensor(biases, dtype=torch.float64)[data.vocabulary.column_of]
            scores = scores + own[self.pairs[:, 0]] * self.seen.logical_not()
        tensors = {"scores": scores, "pairs": self.pairs, "seen": self.seen, "truth": rows["truth"]}
        return {name: each.numpy() for name, each in tensors.items()} | {
            "bias": results.biases["closed"],
            "attributes": data.attributes,
            "objects": data.objects,
            "images": [data.images[row] for row in data.ids("test")],
        }


def _answers(job: Job, results: Results) -> str:
    data = job.dataset
    vocabulary = data.vocabulary
    ids = data.ids("test")

    def names(pairs: Tensor, prefix: str) -> dict[str, list[str]]:
        sides = {"attribute": vocabulary.cells, "object": vocabulary.objects}
        return {
            prefix + side: [labels[i] if i >= 0 else "" for i in own]
            for (side, labels), own in zip(sides.items(), pairs.T.tolist(), strict=True)
        }

    closed = results.outcomes["test", "closed"]
    table: dict[str, list[Any]] = {"image": [data.images[row] for row in ids]}
    if data.columns:
        columns = vocabulary.column_of[data.labels[ids, 0]]
        table["column"] = [vocabulary.columns[column] for column in columns]
    table |= names(closed.labels, "") | {"seen": closed.seen.tolist()}
    for world, prefix in (("closed", ""), ("open", "open_")):
        outcome = results.outcomes.get(("test", world))
        if outcome is not None:
            table |= names(outcome.predictions()[:, 0], f"{prefix}predicted_")
            table[f"{prefix}right"] = outcome.right().tolist()
    return utils.csv_text(list(table), zip(*table.values(), strict=True))
