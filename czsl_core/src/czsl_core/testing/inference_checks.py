"""Checks of the parts that are built beside a trained model: filters and adaptations."""

from operator import itemgetter

import torch
from torch import Tensor

from czsl_core.model.assembly import build_adaptation, rate_feasibility
from czsl_core.parts.adaptation import Adaptation
from czsl_core.testing import stand_ins
from czsl_core.testing.devices import PRETEND, PretendDevice
from czsl_core.testing.expecting import close, expect, expect_tensor
from czsl_core.testing.harness import BATCH, Harness
from czsl_core.testing.subject import Subject


def feasibility(subject: Subject) -> None:
    harness = Harness(subject)
    first = _ratings(harness)
    second = _ratings(harness)
    expect(len(first.unique()) > 1, "Every pair gets the same feasibility, so none is filtered.")
    expect(close(first, second), "The feasibilities differ each time. Draw nothing at random.")


def feasibility_on_device(subject: Subject) -> None:
    harness = Harness(subject)
    with PretendDevice():
        _ratings(harness.to(PRETEND))


def adapted_shapes(subject: Subject) -> None:
    harness = Harness(subject)
    _stream(harness, _adaptation(harness))


def fresh_streams(subject: Subject) -> None:
    harness = Harness(subject)
    adaptation = _adaptation(harness)
    unadapted = harness.scores()
    first = _stream(harness, adaptation)
    second = _stream(harness, adaptation)
    expect(not torch.equal(first, unadapted), "It changes no score, so it would have no effect.")
    expect(
        torch.equal(first, second),
        "A second stream of the same photos gives different scores. Keep all state in what `start` "
        "returns, copy the candidates before changing them, and seed what is drawn.",
    )


def adapted_on_device(subject: Subject) -> None:
    harness = Harness(subject)
    with PretendDevice():
        _stream(harness.to(PRETEND), _adaptation(harness))


def _ratings(harness: Harness) -> Tensor:
    ratings = rate_feasibility(harness.settings, stand_ins.dataset(), harness.model, harness.words)
    sizes = {"A": len(stand_ins.ATTRIBUTES), "O": len(stand_ins.OBJECTS)}
    expect_tensor("The result of `feasibility`", ratings, None, False, **sizes)
    assert ratings is not None
    return ratings


def _adaptation(harness: Harness) -> Adaptation:
    adaptation = build_adaptation(harness.settings, stand_ins.dataset(), harness.model)
    assert adaptation is not None
    return adaptation


@torch.no_grad()
def _stream(harness: Harness, adaptation: Adaptation) -> Tensor:
    """Return the adapted scores [B, C] of a stream whose last batch holds one photo."""
    embeddings, candidates = harness.embedded()
    weights = harness.model.state()
    adapt = adaptation.start(candidates)
    results = []
    for rows in slice(0, BATCH - 1), slice(BATCH - 1, BATCH):
        images = embeddings.apply(itemgetter(rows))
        scores = harness.model.score(images, candidates)
        results.append(adapt(images, scores))
        sizes = dict(zip("BC", scores.shape, strict=True))
        expect_tensor("The adapted scores", results[-1], harness.device, False, **sizes)
    harness.model.load_state(weights, {})
    return torch.cat(results)
