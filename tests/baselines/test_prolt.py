"""ProLT against its equations, written out slowly."""

from dataclasses import replace
from statistics import mean

import pytest
import torch
from torch.testing import assert_close

from literal import cos, cross_entropy

TINY = {
    "labels.prolt.width": 7,
    "labels.prolt.hidden": 9,
    "encoder.prolt.pair_hidden": 10,
    "encoder.prolt.primitive_hidden": 12,
    "train.batch_size": 6,
}


@pytest.fixture
def fresh(first_step):
    return first_step("prolt", TINY, labels="prolt")


def leaky(vector):
    return torch.maximum(vector, 0.01 * vector)


def sides(model, feature, pairs):
    """For the attribute, the object and the pair: the photo's embedding, and the labels'."""
    labels, images = model.labels, {}
    for path, head in model.of_kind("encoder")["prolt"].heads.items():
        first, norm, _, _, second = head.layers
        assert first.out_features == (10 if path == "direct" else 12)
        images[path] = second(norm(first(feature)).relu())
    words, (first, _, second) = labels.pair_words, labels.network
    joined = [labels.norm(torch.cat([words.attributes[a], words.objects[o]])) for a, o in pairs]
    return (
        (images["attribute"], [labels.maps[0][1](leaky(w)) for w in labels.words.attributes]),
        (images["object"], [labels.maps[1][1](leaky(w)) for w in labels.words.objects]),
        (images["direct"], [second(leaky(first(each))) for each in joined]),
    )


def cosines(model, feature, pairs):
    return [[cos(image, each) for each in table] for image, table in sides(model, feature, pairs)]


def in_phase(piece, phase):
    return replace(piece, progress=replace(piece.progress, phase=phase, phases=2))


@pytest.mark.parametrize("phase", [0, 1])
@torch.no_grad()
def test_the_second_phase_adds_the_pairs_adjusted_and_smoothed_loss(fresh, phase):
    model, piece, objective = fresh
    seen, prior, slow = model.seen_pairs.tolist(), model.debiaser.log_prior.normal_(), []
    for feature, (a, o) in zip(objective.step.features.pooled, piece.labels.tolist(), strict=True):
        attribute, object_, (image, table) = sides(model, feature, seen)
        loss = cross_entropy(*attribute, a, 0.1) + cross_entropy(*object_, o, 0.1)
        if phase:
            logits = torch.tensor([10 * cos(image, each) for each in table]) + 1.1 * prior
            shares = [0 if [b, p] == [a, o] else (b == a) + 2 * (p == o) for b, p in seen]
            for pair, share, log_p in zip(seen, shares, logits.log_softmax(0), strict=True):
                loss -= (0.8 if pair == [a, o] else 0.2 * share / sum(shares)) * float(log_p)
        slow.append(loss)
    assert float(objective(in_phase(piece, phase))) == pytest.approx(mean(slow), abs=1e-4)


@pytest.mark.parametrize("phase", [0, 1])
def test_the_pairs_weights_learn_only_in_the_second_phase(fresh, phase):
    model, piece, objective = fresh
    objective(in_phase(piece, phase)).backward()
    for name, weight in model.parts.named_parameters():
        of_pairs = any(each in name for each in ("direct", "pair_words", "network", ".norm."))
        assert (weight.grad is not None) == (phase == 1 or not of_pairs), name


@torch.no_grad()
def test_the_prior_is_of_the_last_epochs_mean_cosines_in_batches_that_hold_the_pair(fresh):
    model, piece, objective = fresh
    seen, debiaser = model.seen_pairs.tolist(), model.debiaser
    debiaser.on_epoch_start(piece.progress)
    assert not debiaser.offsets("direct").any() and debiaser.offsets("attribute") is None
    for epoch, batches in enumerate([[[0, 1], [2, 3, 4, 5]], [[1, 4, 5]]], 1):
        rows = []
        for photos in map(torch.tensor, batches):
            inputs = piece.inputs.apply(lambda each, photos=photos: each[photos])
            objective(replace(piece, labels=piece.labels[photos], inputs=inputs))
            debiaser.after_step(objective.step)
            held = piece.labels[photos].tolist()
            for feature in objective.step.features.pooled:
                c_a, c_o, _ = cosines(model, feature, [])
                rows.append([[c_a[a], c_o[o]] if [a, o] in held else [0, 0] for a, o in seen])
        debiaser.on_epoch_start(replace(piece.progress, epoch=epoch))
        k_a, k_o = (each.softmax(0) for each in torch.tensor(rows).mean(0).T)
        assert_close(debiaser.offsets("direct"), 1.1 * (k_a.log() + k_o.log()))


@torch.no_grad()
def test_the_score_adds_the_primitives_cosines_and_ignores_the_prior(fresh, all_pairs):
    model, piece, objective = fresh
    assert all(part.context.held_out_pairs is None for part in model.all_parts())
    model.debiaser.log_prior.normal_()
    pairs, slow = all_pairs(model.context), []
    for feature in objective.step.features.pooled:
        c_a, c_o, c = cosines(model, feature, pairs)
        slow.append([c[i] + 1.1 * (c_a[a] + c_o[o]) for i, (a, o) in enumerate(pairs)])
    assert_close(
        model.score(model.embed(piece.inputs), model.candidates(pairs)), torch.tensor(slow)
    )
