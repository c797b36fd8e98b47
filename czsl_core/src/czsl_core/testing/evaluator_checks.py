"""The checks of evaluators, which are built in a small model's context as in a run."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from czsl_core.model.assembly import build_evaluators
from czsl_core.parts.context import Context
from czsl_core.parts.evaluator import ScoreBatch
from czsl_core.testing import properties, stand_ins
from czsl_core.testing.cases import ScoreCase, SplitCase
from czsl_core.testing.devices import PRETEND, PretendDevice
from czsl_core.testing.evaluating import BATCH_SIZE, as_batch, label_fields, run_evaluator
from czsl_core.testing.expecting import Failure, expect, expect_type
from czsl_core.testing.figures import Comparison, plain
from czsl_core.testing.harness import BATCH, Harness
from czsl_core.testing.random_cases import STANDARD_PHOTOS, random_embeddings, standard_cases
from czsl_core.testing.subject import Subject

_CPU = torch.device("cpu")


def shapes(subject: Subject) -> None:
    for settings in subject.setups.values():
        trial = _Trial(Harness(subject, settings))
        expect(
            trial.evaluator.worlds and set(trial.evaluator.worlds) <= {"closed", "open"},
            '`worlds` must be a tuple of "closed", "open" or both.',
        )
        for top_k in (1, 3):
            metrics = trial.metrics(top_k)
            expect_type("The result of `summarize`", metrics, dict, '{"name": number}')
            try:
                json.dumps(metrics, allow_nan=False)
            except (TypeError, ValueError) as error:
                raise Failure(
                    f"JSON cannot hold its metrics ({error}). Use float(x) or x.tolist(), and None "
                    "for the mean of no photos."
                ) from error
        trial.expect_small_rows()


def determinism(subject: Subject) -> None:
    trial = _Trial(Harness(subject))
    expect(_same(trial.metrics(), trial.metrics()), properties.NOT_REPEATABLE)


def batch_of_one(subject: Subject) -> None:
    metric = _MetricInModel(subject)
    properties.check_batch_size(metric, metric.cases)


def photo_order(subject: Subject) -> None:
    metric = _MetricInModel(subject)
    properties.check_photo_order(metric, metric.cases)


def candidate_order(subject: Subject) -> None:
    metric = _MetricInModel(subject)
    properties.check_candidate_order(metric, metric.cases)


def renamed_labels(subject: Subject) -> None:
    """Check other label ids, unless the evaluator reads the model, whose weights go by id."""
    metric = _MetricInModel(subject)
    if metric.evaluator.requires_parts:
        return
    with suppress(_ReadsTheModel):
        properties.check_renamed_labels(metric, metric.cases)


def bounds(subject: Subject) -> None:
    metric = _MetricInModel(subject)
    properties.check_bounds(metric, metric.cases)


def device(subject: Subject) -> None:
    trial = _Trial(Harness(subject))
    with PretendDevice():
        trial.metrics(device=PRETEND)


def gpu(subject: Subject) -> None:
    assert subject.device is not None
    trial = _Trial(Harness(subject))
    expect(
        _same(trial.metrics(), trial.metrics(device=subject.device)),
        f"On {subject.device} it differs from the CPU. Look for ties in sort, topk or argmax.",
    )


class _Trial:
    """The evaluator under test, and a fresh model's scores of the stand-in validation photos."""

    @torch.no_grad()
    def __init__(self, harness: Harness) -> None:
        self.evaluator = _build_evaluator(harness)
        dataset = stand_ins.dataset()
        ids = torch.from_numpy(dataset.ids("val"))
        labels = torch.tensor(dataset.labels)[ids]
        objects = len(dataset.objects)
        truth = labels[:, 0] * objects + labels[:, 1]
        scores = harness.scores(ids)
        scores[::2].scatter_(1, truth[::2, None], float(scores.max()) + 1)  # Make half right.
        seen = harness.model.seen_index.flatten() >= 0
        columns = (~seen).byte().argsort(stable=True)  # The seen pairs come first, as in a run.
        self.whole = ScoreBatch(
            scores=scores[:, columns],
            truth=columns.argsort()[truth],
            pairs=torch.stack([columns // objects, columns % objects], 1),
            seen=seen[columns],
            embeddings=harness.model.embed(harness.inputs(ids)),
        )

    def metrics(self, top_k: int = 1, device: torch.device = _CPU) -> Any:
        return run_evaluator(self.evaluator, self.whole, top_k, BATCH, device)

    @torch.no_grad()
    def expect_small_rows(self) -> None:
        scores = self.whole.scores
        widths = {each.shape[1] for each in self.whole.embeddings.present().values()}
        for name, values in self.evaluator.observe(self.whole).items():
            expect(
                values.shape != scores.shape or values.shape[1] in widths,
                f"'{name}' of `observe` has a number per photo and candidate, which takes "
                "gigabytes in an open world. Reduce it to a few numbers per photo.",
            )


class _MetricInModel:
    """The evaluator under test as a function of a case, and the cases to try it on."""

    @torch.no_grad()
    def __init__(self, subject: Subject) -> None:
        harness = Harness(subject)
        self.evaluator = _build_evaluator(harness)
        real = harness.model.eval().embed(harness.inputs(torch.arange(STANDARD_PHOTOS)))
        # An untrained model's embeddings are so alike that rounding would decide their neighbours.
        drawn = random_embeddings(STANDARD_PHOTOS, harness.model.context.width)
        embeddings = replace(drawn.only(*real.present()), extras=real.extras)
        self.cases = [replace(case, embeddings=embeddings) for case in standard_cases()]

    def __call__(self, case: ScoreCase, batch_size: int = BATCH_SIZE) -> dict[str, Any]:
        # Seeded, so that what the constructor draws is the same for every case.
        torch.default_generator.manual_seed(0)
        evaluator = type(self.evaluator)(self.evaluator.options, self._context(case.split))
        return run_evaluator(evaluator, as_batch(case), 1, batch_size)

    def _context(self, split: SplitCase) -> Context:
        original = self.evaluator.context
        context = replace(original, **label_fields(split, type(self.evaluator)))
        if (context.attributes, context.objects) == (original.attributes, original.objects):
            return context
        words = original.words
        if words is not None:
            attributes = [original.attributes.index(name) for name in context.attributes]
            objects = [original.objects.index(name) for name in context.objects]
            words = replace(
                words, attributes=words.attributes[attributes], objects=words.objects[objects]
            )
        return replace(context, words=words, parts=_UnreadableParts())


class _ReadsTheModel(Exception):
    """An evaluator asked for the model's parts after the labels were given other ids."""


class _UnreadableParts(Mapping[str, Any]):
    def __getitem__(self, kind: str) -> Any:
        raise _ReadsTheModel

    def __iter__(self) -> Iterator[str]:
        raise _ReadsTheModel

    def __len__(self) -> int:
        raise _ReadsTheModel


def _build_evaluator(harness: Harness) -> Any:
    name = harness.subject.choice(harness.settings).name
    return build_evaluators(harness.settings, stand_ins.dataset(), harness.model)[name]


def _same(first: Any, second: Any) -> bool:
    return Comparison().difference(plain(first), plain(second)) is None
