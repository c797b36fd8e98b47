"""DeFA's Eq. 1 to 16, each against a transcription in the paper's own symbols."""

import io
import itertools
import math
from collections import Counter
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch
from pytest import approx

import czsl_core
from czsl_core.testing.tiny import TinyCnn, TinyDual, TinyVit
from czsl_defa.nn import cartesian_loss as plain_cartesian_loss
from czsl_defa.nn import cartesian_pairs, frequency_weights
from czsl_defa.projectors import AttentionProjectors
from kit import build
from literal import cos, cross_entropy, one_step, pair_label

L1, L2, L3, L4, L5 = 0.3, 2.0, 3.0, 0.7, 0.4
ALPHA, BETA, RHO, MU, TAU = 0.8, 0.6, 0.4, 0.7, 0.07
SETTINGS = {
    "paths.direct": {"score": BETA * L1, "loss": L1, "temperature": TAU},
    "paths.composed": {"score": 1 - BETA, "loss": L4, "temperature": TAU},
    "paths.attribute": {"score": BETA * (1 - L1), "loss": 1 - L1, "temperature": TAU},
    "paths.object": {"score": BETA * (1 - L1), "loss": 1 - L1, "temperature": TAU},
    "loss.cross-entropy.label_smoothing": 0,
    "loss.disentangle.weight": L2,
    "loss.reconstruct.weight": L3,
    "augmenter.cartesian.weight": L5,
    "composer.defa-fusion.residual_weight": ALPHA,
    "debiaser.frequency.strength": RHO,
    "debiaser.frequency.pair_share": MU,
}


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@torch.no_grad()
def symbols(settings=SETTINGS, **flags):
    model, piece, objective = one_step("defa", settings, **flags)
    found = objective.step.embeddings
    t_a, t_o = model.labels.primitives()
    return SimpleNamespace(
        model=model,
        objective=objective,
        terms={name: float(value) for name, value in objective.terms.items()},
        labels=piece.labels.tolist(),
        seen=model.seen_pairs.tolist(),
        v={"a": found.attribute, "o": found.object, "c": found.direct},
        t={"a": t_a, "o": t_o},
    )


@pytest.fixture(scope="module")
def s():
    return symbols()


def fuse(composer, v_a, v_o):
    network = composer.network
    return ALPHA * network.rest(network.first(torch.cat([v_a, v_o]))) + (1 - ALPHA) * (v_a + v_o)


def pseudo(s, i, j):
    return fuse(s.model.composer, s.v["a"][i], s.v["o"][j])


def over_seen_pairs(s, vectors):
    t_c = [pair_label(s.model, *pair) for pair in s.seen]
    return fmean(
        cross_entropy(vector, t_c, s.seen.index(label), TAU)
        for vector, label in zip(vectors, s.labels, strict=True)
    )


def weight(s, a, o):
    def w(x, everything, counts):
        raw = {each: 1 / (counts[each] + 1) ** RHO for each in everything}
        return raw[x] / sum(raw.values()) * len(raw)

    train = [tuple(label) for label in s.model.context.train_labels.tolist()]
    attributes, objects = range(len(s.t["a"])), range(len(s.t["o"]))
    w_c = w((a, o), itertools.product(attributes, objects), Counter(train))
    w_a = w(a, attributes, Counter(label[0] for label in train))
    w_o = w(o, objects, Counter(label[1] for label in train))
    return MU * w_c + (1 - MU) * (w_a + w_o)


def cartesian_loss(s, rows, columns, candidates):
    t_c = [pair_label(s.model, *pair) for pair in candidates]
    losses = []
    for i, j in itertools.product(rows, columns):
        pair = s.labels[i][0], s.labels[j][1]
        loss = cross_entropy(pseudo(s, i, j), t_c, candidates.index(pair), TAU)
        losses.append(weight(s, *pair) * loss)
    return fmean(losses)


def test_eq_1_2_9_11_scores(s):
    pairs = list(itertools.product(range(len(s.t["a"])), range(len(s.t["o"]))))
    found = s.model.score(s.objective.step.embeddings, s.model.candidates(torch.tensor(pairs)))
    for i, (column, (a, o)) in itertools.product(range(3), enumerate(pairs)):
        t_c = pair_label(s.model, a, o)
        s_a, s_o = cos(s.v["a"][i], s.t["a"][a]), cos(s.v["o"][i], s.t["o"][o])
        s_cla = L1 * cos(s.v["c"][i], t_c) + (1 - L1) * (s_a + s_o)
        expected = BETA * s_cla + (1 - BETA) * cos(pseudo(s, i, i), t_c)
        assert float(found[i, column]) == approx(expected, abs=1e-5)


def test_eq_3_4_classification(s):
    assert s.terms["cross-entropy/direct"] == approx(over_seen_pairs(s, s.v["c"]), rel=1e-4)
    for side, path in enumerate(("attribute", "object")):
        expected = fmean(
            cross_entropy(s.v[path[0]][i], s.t[path[0]], label[side], TAU)
            for i, label in enumerate(s.labels)
        )
        assert s.terms[f"cross-entropy/{path}"] == approx(expected, rel=1e-4)


def test_eq_6_disentanglement(s):
    expected = fmean(
        cos(s.v["a"][i], s.t["o"][o]) + cos(s.v["o"][i], s.t["a"][a])
        for i, (a, o) in enumerate(s.labels)
    )
    assert s.terms["disentangle"] == approx(expected, abs=1e-5)


@pytest.mark.parametrize("layers", [1, 3])
def test_eq_7_fusion_alone_and_as_a_grid(layers):
    model, _ = build("defa", SETTINGS | {"composer.defa-fusion.layers": layers})
    v_a, v_o = torch.randn(3, model.context.width), torch.randn(4, model.context.width)
    expected = torch.stack([torch.stack([fuse(model.composer, a, o) for o in v_o]) for a in v_a])
    torch.testing.assert_close(model.composer.grid(v_a, v_o), expected)
    torch.testing.assert_close(model.composer(v_a, v_o[:3]), expected[range(3), range(3)])
    assert sum(isinstance(m, torch.nn.Linear) for m in model.composer.modules()) == layers


def test_eq_8_reconstruction(s):
    expected = fmean(-cos(pseudo(s, i, i), v_c) for i, v_c in enumerate(s.v["c"]))
    assert s.terms["reconstruct"] == approx(expected, abs=1e-5)


def test_eq_10_pairwise_augmentation(s):
    expected = over_seen_pairs(s, [pseudo(s, i, i) for i in range(len(s.labels))])
    assert s.terms["cross-entropy/composed"] == approx(expected, rel=1e-4)


def test_eq_13_14_weights_of_seen_and_unseen_pairs(s):
    pairs = list(itertools.product(range(len(s.t["a"])), range(len(s.t["o"]))))
    found = s.model.debiaser.weights(torch.tensor(pairs)).tolist()
    assert len(pairs) > len(s.seen)
    assert found == approx([weight(s, *pair) for pair in pairs], rel=1e-5)


def test_eq_12_15_cartesian_augmentation(s):
    batch, sides = range(len(s.labels)), [set(side) for side in zip(*s.labels, strict=True)]
    expected = cartesian_loss(s, batch, batch, list(itertools.product(*sides)))
    assert s.terms["cartesian/composed"] == approx(expected, rel=1e-4)


def test_the_plain_functions_give_a_runs_cartesian_loss(s):
    pairs = cartesian_pairs(*torch.tensor(s.labels).T)
    table = frequency_weights(s.model.context.counts, RHO, MU)
    weights = table[pairs.candidates[:, 0], pairs.candidates[:, 1]]
    grid = s.model.composer.network.grid(s.v["a"], s.v["o"])
    t_c = s.model.labels.pairs(pairs.candidates)
    found = plain_cartesian_loss(grid, t_c, pairs.targets, TAU, weights)
    assert float(found.mean()) == approx(s.terms["cartesian/composed"], rel=1e-5)


def test_a_capped_grid_among_all_pairs():
    s = symbols(SETTINGS | {"augmenter.cartesian": {"size": 3, "candidates": "all"}})
    pairs = list(itertools.product(range(len(s.t["a"])), range(len(s.t["o"]))))
    expected = cartesian_loss(s, range(3), range(-3, 0), pairs)
    assert s.terms["cartesian/composed"] == approx(expected, rel=1e-4)


def test_eq_5_16_total(s):
    c, a, o, pair = (
        s.terms[f"cross-entropy/{path}"] for path in ("direct", "attribute", "object", "composed")
    )
    classification = L1 * c + (1 - L1) * (a + o)
    module = L2 * s.terms["disentangle"] + L3 * s.terms["reconstruct"]
    module += L4 * pair + L5 * s.terms["cartesian/composed"]
    assert s.objective.total == approx(classification + module, rel=1e-5)


def test_with_no_augmenter_frequency_weights_the_real_photos():
    s = symbols({k: v for k, v in SETTINGS.items() if "cartesian" not in k}, augmenter="none")
    expected = fmean(
        weight(s, a, o) * cross_entropy(s.v["a"][i], s.t["a"], a, TAU)
        for i, (a, o) in enumerate(s.labels)
    )
    assert s.terms["cross-entropy/attribute"] == approx(expected, rel=1e-4)


@pytest.mark.parametrize("backbone", [TinyCnn, TinyVit])
def test_attention_projectors_read_the_tokens(backbone):
    model, _, objective = one_step("defa", {}, encoder="defa-attention", backbone=backbone)
    features = objective.step.features
    changed = czsl_core.Features(pooled=features.pooled, tokens=torch.randn_like(features.tokens))
    for path, before in objective.step.embeddings.present().items():
        assert not torch.allclose(model.encode(changed)[path], before)


def test_eq_6_in_raprs_form():
    s = symbols(SETTINGS | {"loss.disentangle.form": "probability"})
    expected = fmean(
        math.exp(-cross_entropy(s.v["a"][i], s.t["o"], o, TAU))
        + math.exp(-cross_entropy(s.v["o"][i], s.t["a"], a, TAU))
        for i, (a, o) in enumerate(s.labels)
    )
    assert s.terms["disentangle"] == approx(expected, rel=1e-4)


@pytest.mark.parametrize("stop", [True, False])
def test_eq_8s_target_takes_a_gradient_unless_it_is_stopped(stop):
    with torch.enable_grad():
        model, _, objective = one_step("defa", {"loss.reconstruct.stop_gradient": stop})
        step = objective.step
        both = [step.embeddings[path].requires_grad_() for path in ("composed", "direct")]
        loss = model.parts["loss/reconstruct"](step)["reconstruct"].sum()
        to_composed, to_direct = torch.autograd.grad(loss, both, allow_unused=True)
    assert to_composed.any() and (to_direct is None) == stop


@pytest.mark.parametrize("token_width", [12, 7])
def test_the_attention_projector_is_torchs_attention(token_width):
    backbone = SimpleNamespace(width=12, token_width=token_width)
    context = SimpleNamespace(
        backbone=backbone, aligned=False, width=5, embeddings={"attribute", "object"}
    )
    encoder = AttentionProjectors(AttentionProjectors.Options(heads=3), context).eval()
    for weight in encoder.parameters():
        weight.add_(0.3 * torch.randn_like(weight))
    pooled, tokens = torch.randn(4, 12), 3 * torch.randn(4, 5, token_width) + 1
    found = encoder(czsl_core.Features(pooled=pooled, tokens=tokens))
    for path, block in encoder.blocks.items():
        keys = block.token_norm(tokens)
        attended = block.attention(block.query_norm(pooled)[:, None], keys, keys)[0][:, 0]
        torch.testing.assert_close(found[path], encoder.heads[path](pooled + attended))


@pytest.mark.parametrize("encoder", ["defa-mlp", "defa-attention"])
def test_with_a_text_tower_a_new_model_gives_the_backbones_own_embedding(encoder):
    flags = {"backbone": TinyDual, "labels": "text-prompt", "small_words": False}
    model, _, objective = one_step("defa", {}, encoder=encoder, **flags)
    own = model.extractor.backbone.project(objective.step.features.pooled)
    found = objective.step.embeddings
    for path in ("direct", "attribute", "object"):
        torch.testing.assert_close(found[path], own)
    torch.testing.assert_close(found.composed, 0.1 * (own + own))


def test_the_modules_of_a_run_are_saved_without_the_rest_of_it():
    model, _ = build("defa", encoder="defa-attention")
    encoder = model.parts["encoder/defa-attention"]
    file = io.BytesIO()
    torch.save([model.composer.network, encoder.heads, encoder.blocks], file)
    assert b"czsl_defa.nn" in file.getvalue()
    assert b"czsl_core" not in file.getvalue()


def test_fusion_weights_stored_under_version_1_load():
    model, _ = build("defa")
    expected = {name: each + 1 for name, each in model.state().items()}
    stored = {name.replace("/network.", "/"): each for name, each in expected.items()}
    assert "composer/defa-fusion/first.weight" in stored
    model.load_state(stored, {"composer/defa-fusion": 1})
    torch.testing.assert_close(model.state(), expected)
