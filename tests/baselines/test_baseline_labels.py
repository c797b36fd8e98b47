"""Each label encoder against its paper's equations, written out slowly."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import czsl_core


def dense_gcn(labels, inside, outside):
    """H ← σ(D⁻¹ L H Θ). Nodes: attributes, objects, pairs `inside`, then those `outside`."""
    attributes, objects = labels.words.attributes, labels.words.objects
    nodes = [*attributes, *objects]
    edges = torch.eye(len(nodes) + len(inside) + len(outside))
    for a, o in [*inside, *outside]:
        pair, object_ = len(nodes), len(attributes) + o
        nodes.append((attributes[a] + objects[o]) / 2)
        edges[pair, a] = edges[pair, object_] = 1
        if (a, o) in inside:
            edges[a, pair] = edges[object_, pair] = edges[a, object_] = edges[object_, a] = 1
    hidden = torch.stack(nodes)
    for layer in labels.layers:
        hidden = (edges / edges.sum(1, keepdim=True)) @ hidden @ layer.weight.T + layer.bias
        if layer is not labels.layers[-1]:
            hidden = hidden.relu()
    return hidden / hidden.norm(dim=1, keepdim=True)


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_the_graph_is_a_gcn_and_a_pair_outside_it_only_reads(first_step, all_pairs, layers):
    options = {"labels.graph.layers": layers, "labels.graph.train_words": True}
    model, _, _ = first_step("cge", options | {"labels.graph.width": 7})
    held_out = model.labels.context.held_out_pairs[:2]
    context = czsl_core.Context(**{**vars(model.labels.context), "held_out_pairs": held_out})
    labels = type(model.labels)(model.labels.options, context).eval()
    inside = [tuple(pair) for pair in [*context.seen_pairs.tolist(), *held_out.tolist()]]
    outside = [p for p in map(tuple, all_pairs(context).tolist()) if p not in inside]
    assert outside

    fast = torch.cat([*labels.primitives(), labels.pairs(torch.tensor(inside + outside))])
    slow = dense_gcn(labels, inside, outside)
    assert_close(fast, slow)
    probe, weights = torch.randn_like(slow), list(labels.parameters())
    assert_close(*(torch.autograd.grad((each * probe).sum(), weights) for each in (fast, slow)))


def test_the_graph_holds_every_seen_and_held_out_pair(first_step):
    labels = first_step("cge")[0].labels
    context = labels.context
    assert len(context.held_out_pairs)
    held = {(a, o - len(context.attributes)) for a, o in labels.ends.tolist()}
    assert held == set(map(tuple, torch.cat([context.seen_pairs, context.held_out_pairs]).tolist()))


def test_a_blend_in_the_graph_runs_from_one_label_to_the_other(first_step):
    labels = first_step("cge")[0].labels
    first, second = torch.tensor([[0, 1]] * 3), torch.tensor([[2, 3]] * 3)
    blend = labels.blend(first, second, torch.tensor([1.0, 0.0, 0.5]))
    attributes, objects = labels.primitives()
    assert_close(blend.pair[:2], labels.pairs(torch.tensor([[0, 1], [2, 3]])))
    assert_close(blend.attribute[:2], attributes[[0, 2]])
    assert_close(blend.object[:2], objects[[1, 3]])
    assert_close(blend.pair.norm(dim=1), torch.ones(3))
    assert (blend.pair[:2] @ blend.pair[2] > blend.pair[0] @ blend.pair[1]).all()


def test_an_operator_is_its_attributes_matrix_times_the_object(first_step, all_pairs):
    labels = first_step("aop")[0].labels
    pairs = all_pairs(labels.context)
    pairs = pairs[pairs[:, 0] != 1]
    pairs = pairs[torch.randint(len(pairs), (40,))]
    slow = torch.stack([labels.matrices[a] @ labels.words.objects[o] for a, o in pairs])
    assert_close(labels.pairs(pairs), slow)
    assert labels.pairs(pairs[:0]).shape == (0, 11)


def test_compcos_is_a_cosine_to_a_linear_map_of_the_two_words(first_step):
    model, piece, objective = first_step("compcos")
    words, layer = model.labels.words, model.labels.first
    pairs = [layer(torch.cat([words.objects[o], words.attributes[a]])) for a, o in model.seen_pairs]
    images = objective.step.embeddings.direct
    cosines = F.cosine_similarity(images[:, None], torch.stack(pairs)[None], dim=2)
    targets = [model.seen_pairs.tolist().index(label) for label in piece.labels.tolist()]
    assert_close(objective.total, F.cross_entropy(cosines / 0.07, torch.tensor(targets)))


def test_visual_product_multiplies_two_classifiers_probabilities(first_step, all_pairs):
    model, piece, objective = first_step("visual-product")
    images, pairs = objective.step.embeddings, all_pairs(model.context)
    attribute = (images.attribute @ model.labels.attributes.T).softmax(1)
    object_ = (images.object @ model.labels.objects.T).softmax(1)
    slow = torch.stack([attribute[:, a] * object_[:, o] for a, o in pairs], 1)
    assert_close(model.score(images, model.candidates(pairs)), slow)
    true = [attribute[i, a] * object_[i, o] for i, (a, o) in enumerate(piece.labels)]
    assert_close(objective.total, -torch.stack(true).log().mean())


def test_a_pair_of_classifiers_is_their_sum(first_step):
    labels = first_step("visual-product")[0].labels
    assert_close(labels.pairs(torch.tensor([[2, 1]]))[0], labels.attributes[2] + labels.objects[1])
