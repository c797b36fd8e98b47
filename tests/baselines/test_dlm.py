"""DLM against its equations, written out slowly."""

import math
from statistics import mean

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import kit
from czsl_core import Embeddings
from literal import cos

WIDTH, HEADS = 6, 2
TINY = {
    "labels.dlm.width": WIDTH,
    "labels.dlm.hidden": 9,
    "scorer.dlm.heads": HEADS,
    "scorer.dlm.hidden": 8,
    "train.batch_size": 2,
    "tuning.image_size": 16,
}
ENCODER = {"encoder.dlm.style_width": 5, "encoder.dlm.hidden": 10, "encoder.dlm.temperature": 3}


@pytest.fixture
def build(first_step):
    def make(overrides=ENCODER, **flags):
        return first_step("dlm", TINY | overrides, labels="dlm", **flags)

    return make


def image_side(encoder, maps, photo):
    """A photo's embedding v, and the cells of its style S."""
    last = maps[4][photo]
    pooled = [F.adaptive_avg_pool2d(maps[depth][photo], last.shape[1:]) for depth in range(4)]
    places = [(row, column) for row in range(last.shape[1]) for column in range(last.shape[2])]
    style = [
        torch.cat(
            [f.weight @ each[:, r, c] for f, each in zip(encoder.styles, pooled, strict=True)]
        )
        for r, c in places
    ]
    logits = encoder.shares[2]((encoder.shares[0].weight @ sum(style) / len(style)).relu())
    shares = (logits / 3).softmax(0)
    kernel = sum(share * each for share, each in zip(shares, encoder.kernels, strict=True))
    bias = sum(share * each for share, each in zip(shares, encoder.biases, strict=True))
    cells = [encoder.norm(last[:, r, c] @ kernel + bias).relu() for r, c in places]
    return encoder.head(sum(cells) / len(cells)), style


def label(labels, a, o, shift=0):
    attribute, object_ = labels.words.attributes[a], labels.words.objects[o]
    both = labels.of_both(labels.of_object(object_).relu() * labels.of_attribute(attribute).relu())
    return labels.network[-1](labels.network[0](torch.cat([object_, both.relu()]) + shift).relu())


def adapted(scorer, vector, style):
    state, memory = vector, [scorer.style.weight @ cell for cell in style]
    for attention, ffn in zip(scorer.attentions, scorer.ffns, strict=True):
        # Each is [query, key or value; head; channel].
        own, *cells = (
            (attention.in_proj_weight @ each + attention.in_proj_bias).reshape(3, HEADS, -1)
            for each in (state, *memory)
        )
        heads = []
        for h in range(HEADS):
            logits = torch.stack([own[0, h] @ cell[1, h] for cell in cells])
            shares = (logits / math.sqrt(WIDTH / HEADS)).softmax(0)
            heads.append(sum(s * cell[2, h] for s, cell in zip(shares, cells, strict=True)))
        state = attention.out_proj(torch.cat(heads))
        state = state + ffn[-1](ffn[0](state).relu())
    return vector + state


@pytest.mark.parametrize("measure", ["cosine", "dot"])
@torch.no_grad()
def test_a_photo_is_compared_with_pairs_that_attend_to_its_style(build, all_pairs, measure):
    model, piece, objective = build(ENCODER | {"scorer.dlm.measure": measure})
    assert all(part.context.held_out_pairs is None for part in model.all_parts())
    encoder, pairs = model.of_kind("encoder")["dlm"], all_pairs(model.context)
    compare = cos if measure == "cosine" else torch.dot
    table, scores, losses = [label(model.labels, a, o) for a, o in pairs], [], []
    for photo, true in enumerate(piece.labels.tolist()):
        image, style = image_side(encoder, objective.step.features.maps, photo)
        row = [float(compare(image, adapted(model.scorer, each, style))) for each in table]
        seen = torch.tensor([row[pairs.tolist().index(pair)] for pair in model.seen_pairs.tolist()])
        losses.append(-float((seen / 0.05).log_softmax(0)[model.seen_pairs.tolist().index(true)]))
        scores.append(row)
    fast = model.score(objective.step.embeddings, model.candidates(pairs))
    assert_close(fast, torch.tensor(scores))
    assert float(objective.total) == pytest.approx(mean(losses), abs=1e-4)


@torch.no_grad()
def test_the_style_is_the_last_tokens_beside_another_encoder_and_may_be_absent(build):
    model, _, objective = build({"encoder.mlp.paths": ["direct"]}, encoder="mlp")
    step, table = objective.step, torch.randn(4, WIDTH)
    images, tokens = step.embeddings.direct, step.embeddings.extras["tokens"]
    slow = [
        [cos(image, adapted(model.scorer, each, style)) for each in table]
        for image, style in zip(images, tokens, strict=True)
    ]
    assert_close(model.scorer.compare("direct", step.embeddings, table), torch.tensor(slow))
    plain = torch.tensor([[cos(image, each) for each in table] for image in images])
    assert_close(model.scorer.compare("direct", Embeddings(direct=images), table), plain)


def test_every_weight_learns_and_the_attention_passes_nothing_back_to_the_labels(build):
    model, piece, objective = build(ENCODER | {"scorer.dlm.measure": "dot"})
    objective.total.backward()
    for name, weight in model.parts.named_parameters():
        assert (weight.grad is not None and bool(weight.grad.any())) != ("words" in name), name
    images, vector = model.embed(piece.inputs), torch.randn(1, WIDTH, requires_grad=True)
    [gradient] = torch.autograd.grad(model.scorer.compare("direct", images, vector)[0, 0], vector)
    assert gradient[0].equal(images.direct[0])


@torch.no_grad()
def test_the_authors_recipe_has_their_widths_dropout_and_temperature(small, monkeypatch):
    model, _ = kit.build(**small("dlm-ut-zappos", {"tuning.mode": "frozen"}, labels="dlm"))
    encoder, scorer = model.of_kind("encoder")["dlm"], model.scorer
    assert [tuple(f.weight.shape) for f in encoder.styles] == [(n, n) for n in (3, 9, 13, 17)]
    assert encoder.kernels.shape == (4, 29, 29) and encoder.shares[0].out_features == 11
    assert scorer.ffns[0][0].weight.shape == (300, 300) and scorer.attentions[0].dropout == 0.1
    for first, second in scorer.attentions, scorer.ffns:
        assert first is not second
        assert_close(first.state_dict(), second.state_dict())
    assert (scorer.options.measure, model.context.paths["direct"].temperature) == ("dot", 0.05)
    monkeypatch.setattr(F, "dropout", lambda values, rate, *_: values + rate)
    assert_close(model.labels.pairs(torch.tensor([[1, 2]]))[0], label(model.labels, 1, 2, 0.05))
