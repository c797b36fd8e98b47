"""CANet against its equations, written out slowly."""

from statistics import mean

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import kit
from czsl_core import Embeddings
from czsl_core.training.objective import Objective
from literal import cos, cross_entropy

TINY = {
    "labels.canet.width": 7,
    "labels.canet.hidden": 9,
    "encoder.canet.hidden": 10,
    "scorer.canet.hidden": 12,
    "scorer.canet.condition_hidden": 13,
    "train.batch_size": 6,
}


@pytest.fixture(scope="module")
def fresh():
    model, batches = kit.build("canet", TINY, small_words=False)
    with torch.no_grad():
        for weight in model.parts.parameters():
            weight.add_(0.3 * torch.randn_like(weight))
    return model.eval(), next(batches.epoch(0))


def network(layers, vector, first_factor=1, second_factor=1):
    first, norm, _, _, second = layers
    return second(norm(first(vector) * first_factor).relu()) * second_factor


def sides(model, feature, pairs):
    """For the attribute, the object and the pair: the photo's embedding, and the labels'."""
    heads, words, scorer = model.of_kind("encoder")["canet"].heads, model.labels.words, model.scorer
    images = {path: network(head.layers, feature) for path, head in heads.items()}
    predicted = max(words.objects, key=lambda word: cos(images["object"], word))
    beta = network(scorer.condition, torch.cat([predicted, feature])).relu()
    factors = [layer(beta) for layer in scorer.factors]
    joined = [torch.cat([words.attributes[a], words.objects[o]]) for a, o in pairs]
    return (
        (images["attribute"], [network(scorer.network, w, *factors) for w in words.attributes]),
        (images["object"], list(words.objects)),
        (images["direct"], [network(model.labels.network, each).relu() for each in joined]),
    )


def test_the_loss_is_the_pairs_plus_half_of_each_primitives(fresh):
    model, piece = fresh
    seen, slow = model.seen_pairs.tolist(), []
    with torch.no_grad():
        features = model.features(piece.inputs).pooled
        for feature, (a, o) in zip(features, piece.labels.tolist(), strict=True):
            attribute, object_, pair = sides(model, feature, seen)
            primitives = cross_entropy(*attribute, a, 0.02) + cross_entropy(*object_, o, 0.02)
            slow.append(cross_entropy(*pair, seen.index([a, o]), 0.02) + primitives / 2)
    fast = Objective(model)(piece)
    assert fast.item() == pytest.approx(mean(slow), rel=1e-5)
    fast.backward()
    for name, weight in model.parts.named_parameters():
        assert weight.grad.any(), name


@torch.no_grad()
def test_the_score_adds_the_pair_to_the_product_of_its_primitives(fresh, all_pairs):
    model, piece = fresh
    assert all(part.context.held_out_pairs is None for part in model.all_parts())
    pairs, slow = all_pairs(model.context), []
    for feature in model.features(piece.inputs).pooled:
        attributes, objects, wholes = (
            [(cos(image, label) + 1) / 2 for label in labels]
            for image, labels in sides(model, feature, pairs)
        )
        slow.append(
            [0.6 * wholes[i] + 0.4 * attributes[a] * objects[o] for i, (a, o) in enumerate(pairs)]
        )
    assert_close(
        model.score(model.embed(piece.inputs), model.candidates(pairs)), torch.tensor(slow)
    )


@torch.no_grad()
def test_a_sample_from_no_single_photo_gets_factors_of_one(fresh):
    model, _ = fresh
    images, words = torch.randn(3, 7), model.labels.words.attributes
    slow = [[cos(image, network(model.scorer.network, w)) for w in words] for image in images]
    fast = model.scorer.compare("attribute", Embeddings(attribute=images), words)
    assert_close(fast, torch.tensor(slow))


@torch.no_grad()
def test_the_authors_recipe_starts_small_but_for_the_layers_on_beta():
    model, _ = kit.build("canet-ut-zappos", small_words=False)
    layers = {name: m for name, m in model.parts.named_modules() if isinstance(m, nn.Linear)}
    assert len(layers) == 14
    for name, layer in layers.items():
        expected = (2 / 300) ** 0.5 if "factors" in name else 0.001
        assert float(layer.weight.std()) == pytest.approx(expected, rel=0.05), name
        assert not layer.bias.any(), name
    assert float(model.labels.words.objects.std()) == pytest.approx(0.01, rel=0.1)
