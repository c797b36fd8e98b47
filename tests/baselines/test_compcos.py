"""CompCos' open-world loss and filter against their equations, written out slowly."""

import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from czsl_core import Progress, get_part
from literal import cos

NARROW = {"encoder.mlp.hidden": 13, "train.batch_size": 6}


@pytest.fixture(scope="module")
def compcos(first_step):
    settings = {"loss.feasibility-margin.margin": 0.4, "paths.direct.temperature": 0.2}
    return first_step("compcos-open", NARROW | settings, labels="word-mlp")


def feasibility(model, a, o):
    seen, words = model.seen_pairs.tolist(), model.labels.words
    objects = [cos(words.objects[o], words.objects[p]) for b, p in seen if b == a and p != o]
    attributes = [
        cos(words.attributes[a], words.attributes[b]) for b, p in seen if p == o and b != a
    ]
    return (max(objects, default=-1) + max(attributes, default=-1)) / 2


@torch.no_grad()
def test_the_filter_reads_the_words_as_they_have_been_learnt(compcos, all_pairs):
    model, part = compcos[0], get_part("filter", "compcos")
    assert not torch.allclose(model.labels.words.objects, model.context.words.objects)
    slow = [feasibility(model, a, o) for a, o in all_pairs(model.context).tolist()]
    assert_close(part(part.Options(), model.context).feasibility().flatten(), torch.tensor(slow))


@pytest.mark.parametrize(("epoch", "risen"), [(0, None), (1, 0.1), (6, 0.6), (25, 1)])
@torch.no_grad()
def test_unseen_pairs_join_in_the_second_epoch_with_a_rising_margin(
    compcos, all_pairs, epoch, risen
):
    model, piece, objective = compcos
    seen, words, linear = model.seen_pairs.tolist(), model.labels.words, model.labels.first
    margins = dict.fromkeys(map(tuple, seen), 0)
    for a, o in all_pairs(model.context).tolist():
        if epoch and [a, o] not in seen:
            margins[a, o] = 0.4 * risen * feasibility(model, a, o)
    slow = []
    for image, true in zip(model.embed(piece.inputs).direct, piece.labels.tolist(), strict=True):
        powers = {}
        for (a, o), margin in margins.items():
            label = linear.weight @ torch.cat([words.objects[o], words.attributes[a]]) + linear.bias
            powers[a, o] = math.exp((cos(image, label) - margin) / 0.2)
        slow.append(-math.log(powers[tuple(true)] / sum(powers.values())))
    loss = model.of_kind("loss")["feasibility-margin"]
    progress = Progress(epoch=epoch, epochs=30, fraction=epoch / 30)
    loss.on_epoch_start(progress)
    total = objective(replace(piece, progress=progress))
    assert_close(loss(objective.step), {"direct": torch.tensor(slow)})
    assert_close(total, torch.tensor(slow).mean())


def test_redoing_the_margins_leaves_the_labels_in_training_mode(compcos):
    model = compcos[0]
    loss = model.of_kind("loss")["feasibility-margin"]
    model.labels.train()
    loss.on_epoch_start(Progress(epoch=1, epochs=2, fraction=0.5))
    was_training = model.labels.training
    model.eval()
    assert was_training
