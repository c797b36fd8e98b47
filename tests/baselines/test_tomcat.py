"""TOMCAT's stream of photos, with AdamW written out."""

import pytest
import torch

from czsl_baselines.tomcat.accumulation import Tomcat
from czsl_core import Embeddings, UserError
from literal_attention import close, disturbed, mean, surprise, unit

RATE, ALPHA, BETA, THETA, TAU = 0.01, 1.25, 2.0, 1.5, 0.05
OPTIONS = Tomcat.Options(
    learning_rate=RATE, prototype_weight=ALPHA, sharpness=BETA, gate=THETA, queue=2
)


def entropy(logits):
    return sum(-p * p.log() for p in torch.stack(logits).softmax(0))


def moved(vector, residual, photo):
    return unit(vector + torch.sigmoid(-THETA * vector @ photo) * residual)


def stream(photos, labels):
    """The logits of each unit photo in turn."""
    residuals = torch.zeros(2, *labels.shape, requires_grad=True)
    momentum, variance, met, results = 0, 0, {}, []
    for count, photo in enumerate(photos, 1):
        texts = [moved(label, residuals[0, c], photo) for c, label in enumerate(labels)]
        logits = [text @ photo / TAU for text in texts]
        met.setdefault(logits.index(max(logits)), []).append((entropy(logits).item(), count, photo))
        prototypes = {
            c: moved(mean(each for *_, each in sorted(entries)[:2]), residuals[1, c], photo)
            for c, entries in met.items()
        }
        for c, prototype in prototypes.items():
            logits[c] = logits[c] + ALPHA * torch.exp(-BETA * (1 - photo @ prototype))
        results.append(torch.stack(logits).detach())
        agreement = mean(
            surprise([prototypes[c] @ texts[k] / TAU for k in met], row) / 2
            + surprise([prototypes[k] @ texts[c] / TAU for k in met], row) / 2
            for row, c in enumerate(met)
        )
        (gradient,) = torch.autograd.grad(entropy(logits) + 3.5 * agreement, residuals)
        momentum, variance = 0.9 * momentum + 0.1 * gradient, 0.999 * variance + 0.001 * gradient**2
        change = momentum / (1 - 0.9**count) / ((variance / (1 - 0.999**count)).sqrt() + 1e-3)
        residuals.data = residuals.data * (1 - RATE * 1e-3) - RATE * change
    assert len(met) > 1 and max(map(len, met.values())) > 2
    return torch.stack(results)


@pytest.fixture(scope="module")
def scene():
    """A model, four candidates, twenty photos, their scores, and the literal stream's logits."""
    model = disturbed("tomcat")[0].eval()
    candidates, photos = model.candidates(model.seen_pairs[:4]), torch.randn(20, 15)
    labels = candidates.labels.pair.copy_(torch.stack([unit(x) for x in torch.randn(4, 15)]))
    scores = model.score(Embeddings(direct=photos), candidates).detach()
    return model, candidates, photos, scores, stream(map(unit, photos), labels)


@torch.no_grad()
@pytest.mark.parametrize("batch", [1, 7])
def test_each_photo_is_scored_and_then_learnt_from_whatever_the_batches(scene, batch):
    model, candidates, photos, scores, slow = scene
    adapt = Tomcat(OPTIONS, model.context).start(candidates)
    batches = zip(photos.split(batch), scores.split(batch), strict=True)
    fast = torch.cat([adapt(Embeddings(direct=each), own) for each, own in batches])
    close(fast / TAU, slow, atol=1e-3)


@torch.no_grad()
def test_each_stream_starts_afresh_and_keeps_the_scale_of_the_models_scores(scene):
    model, candidates, photos, scores, slow = scene
    part = Tomcat(OPTIONS, model.context)
    for factor, shift in (1, 0), (30, 2):
        fast = part.start(candidates)(Embeddings(direct=photos), factor * scores + shift)
        close((fast - shift) / factor / TAU, slow, atol=1e-3)


def test_a_run_without_a_pair_path_is_refused():
    paths = {"paths.direct.score": 0, "paths.attribute.score": 1, "paths.attribute.loss": 1}
    with pytest.raises(UserError, match="scores no pair path"):
        Tomcat(OPTIONS, disturbed("tomcat", paths)[0].context)
