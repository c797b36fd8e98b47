"""SymNet against its equations, written out slowly."""

from collections import Counter
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.testing import assert_close

NARROW = {"scorer.symnet.hidden": 13, "scorer.symnet.classifier_hidden": 9, "train.batch_size": 6}


@pytest.fixture(scope="module")
def symnet(first_step):
    return first_step("symnet", NARROW | {"loss.symmetry.margin": 0.05}, labels="word-mlp")


def two_layers(first, last, vector):
    return last.weight @ (first.weight @ vector + first.bias).relu() + last.bias


def transformed(network, f, word):
    attention = two_layers(network.attention[0], network.attention[-1], word).sigmoid()
    return two_layers(network.first, network.rest[-1], torch.cat([f + f * attention, word]))


def embedded(model, piece):
    linear = model.context.parts["encoder"].linear
    return [linear.weight @ x + linear.bias for x in model.features(piece.inputs).pooled]


def moving_distances(model, f):
    add, remove = model.scorer.add, model.scorer.remove
    distances = [
        torch.dist(transformed(remove, f, word), f) - torch.dist(transformed(add, f, word), f)
        for word in model.labels.words.attributes
    ]
    return torch.stack(distances)


def object_logits(model, f):
    query = two_layers(model.scorer.object_head[0], model.scorer.object_head[-1], f)
    return torch.stack([query @ word for word in model.labels.words.objects])


def surprise(logits, right):
    return -logits.softmax(0)[right].log()


def error(u, v):
    return (u - v) @ (u - v) / len(u)


@torch.no_grad()
def test_a_score_is_the_moving_distances_softmax_times_the_objects(symnet, all_pairs):
    model, piece, objective = symnet
    pairs, slow = all_pairs(model.context), []
    for f in embedded(model, piece):
        attributes, objects = moving_distances(model, f), object_logits(model, f)
        slow.append(
            torch.stack([attributes.softmax(0)[a] * objects.softmax(0)[o] for a, o in pairs])
        )
    assert_close(model.score(objective.step.embeddings, model.candidates(pairs)), torch.stack(slow))


@torch.no_grad()
def test_the_loss_is_the_weighted_sum_of_the_papers_terms(symnet):
    model, piece, objective = symnet
    loss, words = model.of_kind("loss")["symmetry"], model.labels.words.attributes
    add, remove = (partial(transformed, each) for each in (model.scorer.add, model.scorer.remove))
    classify = partial(two_layers, loss.classifier[0], loss.classifier[-1])
    weights = {"classify": 1, "triplet": 0.5, "symmetry": 0.01, "axioms": 0.03}
    torch.manual_seed(1)
    others = loss.other_attributes(piece.labels[:, 0])
    slow, totals = {term: [] for term in weights}, []
    for f, (own, o), other in zip(embedded(model, piece), piece.labels, others, strict=True):
        a, b = words[own], words[other]
        slow["classify"].append(
            surprise(classify(f), own)
            + surprise(-classify(remove(f, a)), own)
            + surprise(object_logits(model, remove(f, a)), o)
            + surprise(object_logits(model, add(f, b)), o)
        )
        slow["triplet"].append(
            (torch.dist(f, add(f, a)) - torch.dist(f, remove(f, a)) + 0.05).relu()
            + (torch.dist(f, remove(f, b)) - torch.dist(f, add(f, b)) + 0.05).relu()
        )
        slow["symmetry"].append(error(add(f, a), f) + error(remove(f, b), f))
        slow["axioms"].append(
            error(remove(add(f, a), a), remove(f, a))
            + error(add(remove(f, b), b), add(f, b))
            + error(add(remove(f, a), a), f)
            + error(remove(add(f, b), b), f)
            + error(remove(add(f, a), b), add(remove(f, b), a))
        )
        totals.append(
            surprise(moving_distances(model, f), own)
            + surprise(object_logits(model, f), o)
            + sum(weight * slow[term][-1] for term, weight in weights.items())
        )
    torch.manual_seed(1)
    slow = {term: torch.stack(values) for term, values in slow.items()}
    assert_close(loss(objective.step), slow, atol=1e-4, rtol=1e-4)
    torch.manual_seed(1)
    assert_close(objective(piece), torch.stack(totals).mean())


def test_the_other_attribute_is_that_of_a_seen_pair_without_the_photos_own(symnet):
    loss = symnet[0].of_kind("loss")["symmetry"]

    def shares(seen):
        other = type(loss)(loss.options, replace(loss.context, seen_pairs=torch.tensor(seen)))
        torch.manual_seed(0)
        drawn = Counter(other.other_attributes(torch.full((4000,), 2)).tolist())
        return {attribute: count / 4000 for attribute, count in drawn.items()}

    seen = [(0, 0), (0, 1), (0, 2), (2, 0), (2, 1), (4, 3)]
    assert shares(seen) == pytest.approx({0: 0.75, 4: 0.25}, abs=0.03)
    assert shares([(2, 0), (2, 1)]) == {2: 1}
