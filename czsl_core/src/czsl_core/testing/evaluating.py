"""Running an evaluator on a score matrix, without a model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from operator import itemgetter, methodcaller
from typing import Any

import torch
from torch import Tensor

from czsl_core.common.names import plain_name
from czsl_core.common.options import validated
from czsl_core.evaluation.metrics import best_bias
from czsl_core.evaluation.top_scores import outcome_of, top_scores
from czsl_core.evaluation.world import World
from czsl_core.parts.backbone import Backbone, BackboneContext
from czsl_core.parts.context import Context, PathWeights
from czsl_core.parts.evaluator import Evaluator, ScoreBatch
from czsl_core.parts.records import PATHS, Embeddings
from czsl_core.plugins.registry import registry
from czsl_core.testing.cases import ScoreCase, SplitCase
from czsl_core.testing.expecting import expect
from czsl_core.testing.tiny import TinyCnn

BATCH_SIZE = 128
_CPU = torch.device("cpu")


def evaluate(
    evaluator: type[Evaluator] | str,
    case: ScoreCase,
    *,
    options: Mapping[str, Any] | None = None,
    top_k: int = 1,
    batch_size: int = BATCH_SIZE,
) -> dict[str, Any]:
    """Return an evaluator's metrics on a score matrix, at the bias that is best on that matrix.

    Args:
        evaluator: The evaluator's class, or its registered name.
        case: The scores [N, C] and their truth. If it has no embeddings, the scores serve as
            every path's.
        options: The evaluator's options.
        top_k: A photo is right if its pair is among its best `top_k`.
        batch_size: The number of photos per call of `observe`.
    """
    cls, defaults = _class_and_defaults(evaluator)
    whole = as_batch(case)
    context = Context(
        **label_fields(case.split, cls),
        backbone=_backbone(),
        embeddings=frozenset(whole.embeddings.present()),
        paths=dict.fromkeys(PATHS, PathWeights(score=1.0, loss=1.0, temperature=1.0)),
        width=max((each.shape[1] for each in whole.embeddings.present().values()), default=0),
    )
    instance = cls(validated(cls.Options, {**defaults, **(options or {})}), context)
    return run_evaluator(instance, whole, top_k, batch_size)


def label_fields(split: SplitCase, evaluator: type[Evaluator]) -> dict[str, Any]:
    """Return the fields of an evaluator's `Context` that describe the labels and the split."""
    return {
        "attributes": tuple(map(plain_name, split.attribute_names)),
        "objects": tuple(map(plain_name, split.object_names)),
        "attribute_labels": split.attribute_names,
        "object_labels": split.object_names,
        "train_labels": split.train_labels,
        "seen_pairs": split.seen_pairs,
        "held_out_pairs": split.unseen_pairs if evaluator.uses_held_out_pairs else None,
    }


def as_batch(case: ScoreCase) -> ScoreBatch:
    """Return all of a case's photos as one batch."""
    embeddings = case.embeddings
    if embeddings is None:
        embeddings = Embeddings(**dict.fromkeys(PATHS, case.scores), extras={})
    return ScoreBatch(
        scores=case.scores,
        truth=case.truth,
        pairs=case.pairs,
        seen=case.seen,
        embeddings=embeddings,
    )


@torch.no_grad()
def run_evaluator(
    evaluator: Evaluator,
    whole: ScoreBatch,
    top_k: int,
    batch_size: int,
    device: torch.device = _CPU,
) -> dict[str, Any]:
    """Observe and summarize as a run does, with the seen pairs as the first candidates.

    Args:
        evaluator: The evaluator to run.
        whole: All the photos, on the CPU.
        top_k: A photo is right if its pair is among its best `top_k`.
        batch_size: The number of photos per call of `observe`.
        device: Where each batch is put.
    """
    order = (~whole.seen).byte().argsort(stable=True)
    world = World(whole.pairs[order], int(whole.seen.sum()), (len(order),))
    ordered = replace(
        whole,
        scores=whole.scores[:, order],
        truth=order.argsort()[whole.truth],
        pairs=world.pairs,
        seen=world.seen,
    )
    top_rows = []
    observed_rows = []
    for batch in _batches(ordered, batch_size, device):
        top_rows.append(top_scores(batch.scores, batch.truth, world, top_k))
        observed_rows.append(_observe(evaluator, batch))
    outcome = outcome_of(_concatenate(top_rows), world)
    outcome = replace(outcome, bias=best_bias(outcome))
    return evaluator.summarize(outcome, _concatenate(observed_rows))


def _class_and_defaults(evaluator: type[Evaluator] | str) -> tuple[Any, dict[str, Any]]:
    if not isinstance(evaluator, str):
        return evaluator, {}
    entry = registry().find("evaluator", evaluator)
    defaults = dict(entry.registration.defaults or {})
    if entry.value and entry.registration.argument:
        defaults[entry.registration.argument] = entry.value
    return entry.load(), defaults


@cache
def _backbone() -> Backbone:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return TinyCnn(TinyCnn.Options(), BackboneContext()).eval()


def _batches(whole: ScoreBatch, size: int, device: torch.device) -> Iterator[ScoreBatch]:
    for rows in torch.arange(len(whole.truth)).split(size):
        embeddings = whole.embeddings.apply(itemgetter(rows))
        yield ScoreBatch(
            scores=whole.scores[rows].to(device),
            truth=whole.truth[rows].to(device),
            pairs=whole.pairs.to(device),
            seen=whole.seen.to(device),
            embeddings=embeddings.apply(methodcaller("to", device)),
        )


def _observe(evaluator: Evaluator, batch: ScoreBatch) -> Mapping[str, Tensor]:
    before = batch.scores.clone()
    rows = evaluator.observe(batch)
    expect(
        torch.equal(before, batch.scores),
        "`observe` changes the scores, which other evaluators read too. Work on a .clone().",
    )
    for name, values in rows.items():
        expect(
            isinstance(values, Tensor) and values.shape[:1] == batch.truth.shape,
            f"'{name}' of `observe` must be a tensor [B, ...], with one row per photo.",
        )
    return rows


def _concatenate(batches: list[Any]) -> dict[str, Tensor]:
    return {key: torch.cat([batch[key].cpu() for batch in batches]) for key in batches[0]}
