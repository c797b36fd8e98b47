"""KG-SP against its equations, written out slowly."""

from dataclasses import replace

import torch
from torch.testing import assert_close

from czsl_core import WordVectors, get_part
from literal import cos

NARROW = {"encoder.kg-sp.hidden": 9, "labels.classifiers.width": 13, "train.batch_size": 6}


def probabilities(head, classifier, x):
    first, norm, last = head[0], head[1], head[-1]
    hidden = first.weight @ x + first.bias
    centred = hidden - hidden.mean()
    hidden = centred / (centred.square().mean() + 1e-5).sqrt() * norm.weight + norm.bias
    embedding = (last.weight @ hidden.relu() + last.bias).relu()
    return torch.stack([row @ embedding for row in classifier]).softmax(0)


@torch.no_grad()
def test_two_classifiers_multiply_their_probabilities_and_add_their_losses(first_step, all_pairs):
    model, piece, objective = first_step("kg-sp", NARROW, labels="classifiers", words="random")
    heads, pairs = model.context.parts["encoder"].heads, all_pairs(model.context)
    scores, losses = [], []
    for x, (attribute, object_) in zip(objective.step.features.pooled, piece.labels, strict=True):
        attributes = probabilities(heads["attribute"], model.labels.attributes, x)
        objects = probabilities(heads["object"], model.labels.objects, x)
        scores.append(torch.stack([attributes[a] * objects[o] for a, o in pairs]))
        losses.append(-attributes[attribute].log() - objects[object_].log())
    fast = model.score(objective.step.embeddings, model.candidates(pairs))
    assert_close(fast, torch.stack(scores))
    assert_close(objective.total, torch.stack(losses).mean())


def test_feasibility_is_the_cosine_of_a_pairs_words(first_step):
    model = first_step("kg-sp", NARROW, labels="classifiers", words="random")[0]
    part = get_part("filter", "kg-sp")
    words = WordVectors(attributes=torch.randn(6, 7), objects=torch.randn(5, 7))
    slow = [[cos(a, o) for o in words.objects] for a in words.attributes]
    fast = part(part.Options(), replace(model.context, words=words)).feasibility()
    assert_close(fast, torch.tensor(slow))
