"""CoT's Eq. 1 to 16, each against a transcription in the paper's own symbols."""

import io
import itertools
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from pytest import approx

from czsl_core import Progress, UserError, resolve
from czsl_core.testing.tiny import TinyCnn, TinyDual, TinyVit
from czsl_cot.nn import blend, blend_loss
from kit import build
from literal import cos, cross_entropy, one_step

ALPHA, BETA, TAU_C, TAU_O, TAU_A = 0.4, 0.6, 0.05, 0.02, 0.03
SETTINGS = {
    "paths.composed": {"score": 1, "loss": 1, "temperature": TAU_C},
    "paths.attribute": {"score": 1, "loss": ALPHA, "temperature": TAU_A},
    "paths.object": {"score": 1, "loss": BETA, "temperature": TAU_O},
    "augmenter.maa": {"start": 0, "weight": 1, "probability": 1},
}


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@torch.no_grad()
def symbols(overrides=None, **flags):
    model, piece, objective = one_step("cot", SETTINGS | (overrides or {}), **flags)
    found = objective.step.embeddings
    return SimpleNamespace(
        model=model,
        piece=piece,
        objective=objective,
        experts=model.parts["encoder/cot-experts"],
        terms={name: float(value) for name, value in objective.terms.items()},
        labels=piece.labels.tolist(),
        seen=model.seen_pairs.tolist(),
        p_a=found.attribute,
        p_o=found.object,
        p_x=found.composed,
        w_a=model.labels.words.attributes,
        w_o=model.labels.words.objects,
    )


@pytest.fixture(scope="module", params=[TinyCnn, TinyVit])
def s(request):
    return symbols(backbone=request.param)


def g(s, w_o, w_a):
    return s.model.labels.rest(s.model.labels.first(torch.cat([w_o, w_a])))


def attended(module, z, guide):
    """One photo's map [D, H, W] → Eq. 6's, and Eq. 4's A_s."""
    u = torch.cat([guide[:, None, None].expand(-1, *z.shape[1:]), z])
    kernel = module.channel.weight[..., None, None]
    a_c = F.conv2d(u.mean((1, 2), keepdim=True), kernel, module.channel.bias).sigmoid()
    a_s = F.conv2d(u.mean(0, keepdim=True), *module.spatial.parameters(), padding=1).sigmoid()
    return z + (a_s * a_c) * z, a_s[0]


def attribute_expert(s, i, guide):
    maps = s.objective.step.features.maps
    modules = zip(s.experts.attentions, s.experts.depths, strict=True)
    pooled = [attended(m, maps[depth][i], guide)[0].mean((1, 2)) for m, depth in modules]
    return s.experts.attribute_expert(torch.cat(pooled))


def test_eq_1_object_expert_is_one_layer(s):
    weight, bias = s.experts.object_expert.parameters()
    torch.testing.assert_close(s.p_o, s.objective.step.features.pooled @ weight.T + bias)


def test_eq_3_to_7_attribute_expert(s):
    assert s.experts.depths == [1, 2, 3]
    for i, p_o in enumerate(s.p_o):
        torch.testing.assert_close(s.p_a[i], attribute_expert(s, i, p_o))
    features = s.objective.step.features
    expected = attended(s.experts.attentions[1], features.maps[2][0], s.p_o[0])[1]
    torch.testing.assert_close(s.experts.spatial_attention(features)[2][0], expected)


@pytest.mark.parametrize("guidance", ["none", "attribute"])
def test_table_3s_other_guides(guidance):
    s = symbols({"encoder.cot-experts.guidance": guidance})
    maps = s.objective.step.features.maps.values()
    first = s.experts.attribute_expert(torch.cat([each[0].mean((1, 2)) for each in maps]))
    guide = first if guidance == "attribute" else torch.zeros(0)
    torch.testing.assert_close(s.p_a[0], attribute_expert(s, 0, guide))


def test_eq_2_8_primitive_losses(s):
    rows = list(enumerate(s.labels))
    l_obj = fmean(cross_entropy(s.p_o[i], s.w_o, o, TAU_O) for i, (_, o) in rows)
    l_att = fmean(cross_entropy(s.p_a[i], s.w_a, a, TAU_A) for i, (a, _) in rows)
    assert s.terms["cross-entropy/object"] == approx(l_obj, rel=1e-4)
    assert s.terms["cross-entropy/attribute"] == approx(l_att, rel=1e-4)


def test_eq_9_composition_alone_and_as_a_grid(s):
    e_c = s.model.composer.layer
    torch.testing.assert_close(s.p_x, e_c(torch.cat([s.p_o, s.p_a], 1)))
    grid = s.model.composer.grid(s.p_a[:2], s.p_o)
    torch.testing.assert_close(grid[1, 3], e_c(torch.cat([s.p_o[3], s.p_a[1]])))


def test_eq_10_11_composition_loss(s):
    s_y = [g(s, s.w_o[o], s.w_a[a]) for a, o in s.seen]
    expected = fmean(
        cross_entropy(s.p_x[i], s_y, s.seen.index(y), TAU_C) for i, y in enumerate(s.labels)
    )
    assert s.terms["cross-entropy/composed"] == approx(expected, rel=1e-4)


def test_eq_12_total_on_real_and_virtual_samples(s):
    expected = sum(
        s.terms[f"{by}/composed"]
        + ALPHA * s.terms[f"{by}/attribute"]
        + BETA * s.terms[f"{by}/object"]
        for by in ("cross-entropy", "maa")
    )
    assert s.objective.total == approx(expected, rel=1e-5)


def test_eq_13_score(s):
    pairs = list(itertools.product(range(len(s.w_a)), range(len(s.w_o))))
    found = s.model.score(s.objective.step.embeddings, s.model.candidates(torch.tensor(pairs)))
    for column, (a, o) in enumerate(pairs):
        c = cos(s.p_x[1], g(s, s.w_o[o], s.w_a[a]))
        c += cos(s.p_o[1], s.w_o[o]) + cos(s.p_a[1], s.w_a[a])
        assert float(found[1, column]) == approx(c, abs=1e-5)


def test_eq_14_takes_its_exponent_from_the_options():
    model, _ = build("cot", {"augmenter.maa.exponent": 0.5})
    labels, counts = model.context.train_labels, model.context.counts
    a, o = labels[0].tolist()
    drawn = model.parts["augmenter/maa"].sampler.draw(labels[:1].expand(20_000, 2))
    found = labels[drawn, 0].bincount(minlength=len(counts)) / 20_000
    inverse = [n**-0.5 if n and i != a else 0 for i, n in enumerate(counts[:, o].tolist())]
    assert found.tolist() == approx([each / sum(inverse) for each in inverse], abs=0.012)


@pytest.mark.parametrize("primitives", ["mix", "partners"])
def test_eq_15_16_virtual_samples_and_labels(primitives):
    s = symbols({"augmenter.maa.primitives": primitives})
    step, partners = s.objective.step, s.piece.partners["maa"]
    torch.manual_seed(1)
    shares = s.model.parts["augmenter/maa"].augment(step, partners)[0].share.tolist()
    torch.manual_seed(1)
    s.objective(s.piece)
    b, s_y = step.embed(partners.inputs), [g(s, s.w_o[o], s.w_a[a]) for a, o in s.seen]
    losses = {"composed": [], "attribute": [], "object": []}
    for j, (i, lam) in enumerate(zip(partners.rows.tolist(), shares, strict=True)):
        (a_a, o), (a_b, same) = s.labels[i], partners.labels[j].tolist()
        assert same == o and a_a != a_b
        w_m = lam * s.w_a[a_a] + (1 - lam) * s.w_a[a_b]
        p_x = lam * s.p_x[i] + (1 - lam) * b.composed[j]
        losses["composed"].append(cross_entropy(p_x, [*s_y, g(s, s.w_o[o], w_m)], -1, TAU_C))
        if primitives == "mix":
            p_a = lam * s.p_a[i] + (1 - lam) * b.attribute[j]
            p_o = lam * s.p_o[i] + (1 - lam) * b.object[j]
            losses["attribute"].append(cross_entropy(p_a, [*s.w_a, w_m], -1, TAU_A))
        else:
            p_o = b.object[j]
            losses["attribute"].append(cross_entropy(b.attribute[j], s.w_a, a_b, TAU_A))
        losses["object"].append(cross_entropy(p_o, s.w_o, o, TAU_O))
    for path, each in losses.items():
        assert float(s.objective.terms[f"maa/{path}"]) == approx(fmean(each), rel=1e-4)


def test_the_plain_functions_give_a_runs_maa_loss():
    s = symbols()
    step, partners = s.objective.step, s.piece.partners["maa"]
    (samples,) = s.model.parts["augmenter/maa"].augment(step, partners)
    expected = s.model.parts["loss/cross-entropy"].virtual(step, samples)["attribute"]
    p_a = blend(s.p_a[partners.rows], step.embed(partners.inputs).attribute, samples.share)
    w_m = blend(s.w_a[samples.labels[:, 0]], s.w_a[partners.labels[:, 0]], samples.share)
    torch.testing.assert_close(blend_loss(p_a, w_m, s.w_a, TAU_A), expected, atol=1e-4, rtol=1e-4)


def test_by_default_a_blends_own_two_labels_are_no_rivals():
    options = {"start": 0, "probability": 1, "temperature": 0.1}
    model, piece, objective = one_step(
        None, {"augmenter.maa": options}, augmenter="maa", composer="cot-linear"
    )
    step, partners = objective.step, piece.partners["maa"]
    mixed, unmixed = model.parts["augmenter/maa"].augment(step, partners)
    assert set(unmixed.embeddings.present()) == {"attribute", "object"}
    targets = model.labels.blend(mixed.labels, mixed.partner_labels, mixed.share).pair
    seen = list(zip(model.seen_pairs.tolist(), model.labels.pairs(model.seen_pairs), strict=True))
    expected = []
    for j, p_x in enumerate(mixed.embeddings.composed):
        parents = mixed.labels[j].tolist(), mixed.partner_labels[j].tolist()
        rivals = [s_y for pair, s_y in seen if pair not in parents]
        expected.append(cross_entropy(p_x, [*rivals, targets[j]], -1, 0.1))
    found = model.parts["loss/cross-entropy"].virtual(step, mixed)["composed"]
    assert found.tolist() == approx(expected, rel=1e-4)


@pytest.mark.parametrize("recipe", ["cot", "cot-mit-states", "cot-cgqa", "cot-vaw-czsl"])
def test_cots_recipes_have_the_papers_maa(recipe):
    options = resolve(recipe).of_kind("augmenter")[0].options
    assert (options.primitives, options.parents_are_wrong) == ("mix", True)


def test_a_run_stored_before_the_option_keeps_the_papers_rivals(tmp_path):
    stored = 'parts.augmenter = ["maa"]\naugmenter.maa.start = 0.2\nversions.augmenter.maa = 1'
    (tmp_path / "recipe.toml").write_text(stored)
    assert resolve(tmp_path).of_kind("augmenter")[0].options.parents_are_wrong


def test_appendix_b_schedule_counts_from_the_start():
    schedule = {"start": 15 / 36, "probability": 0.3, "increase": 0.1, "every": 5 / 36}
    maa = build("cot", {"augmenter.maa": schedule})[0].parts["augmenter/maa"]
    found = [maa.probability(Progress(epoch=e, epochs=36, fraction=e / 36)) for e in range(15, 36)]
    assert found == approx([0.3] * 5 + [0.4] * 5 + [0.5] * 5 + [0.6] * 5 + [0.7])


@pytest.mark.parametrize("primitives", ["mix", "partners"])
def test_the_authors_pair_loss_on_the_unmixed_partners(primitives):
    s = symbols({"augmenter.maa": {"start": 0, "primitives": primitives, "partner_pairs": True}})
    step, partners = s.objective.step, s.piece.partners["maa"]
    _, unmixed = s.model.parts["augmenter/maa"].augment(step, partners)
    terms = s.model.parts["loss/cross-entropy"].virtual(step, unmixed)
    s_y = [g(s, s.w_o[o], s.w_a[a]) for a, o in s.seen]
    both = zip(step.embed(partners.inputs).composed, partners.labels.tolist(), strict=True)
    expected = [cross_entropy(p_x, s_y, s.seen.index(y), TAU_C) for p_x, y in both]
    assert terms["composed"].tolist() == approx(expected, rel=1e-4)
    assert ("attribute" in terms) == (primitives == "partners")


def test_the_authors_two_layer_composer():
    s = symbols({"composer.cot-linear.layers": 2})
    first, second = (m for m in s.model.composer.modules() if isinstance(m, torch.nn.Linear))
    torch.testing.assert_close(s.p_x, second(first(torch.cat([s.p_o, s.p_a], 1)).relu()))


def test_the_authors_final_norm_on_the_maps():
    s = symbols({"encoder.cot-experts.final_norm": True}, backbone=TinyVit)
    maps, norm = s.objective.step.features.maps, s.model.extractor.backbone.norm
    for depth in maps:
        maps[depth] = norm(maps[depth].movedim(1, -1)).movedim(-1, 1)
    torch.testing.assert_close(s.p_a[0], attribute_expert(s, 0, s.p_o[0]))
    with pytest.raises(UserError, match="final_norm needs a transformer"):
        symbols({"encoder.cot-experts.final_norm": True})


def test_without_attention_the_maps_are_only_averaged():
    s = symbols({"encoder.cot-experts.attention": False})
    features = s.objective.step.features
    means = torch.cat([features.maps[depth].mean((2, 3)) for depth in s.experts.depths], 1)
    torch.testing.assert_close(s.p_a, s.experts.attribute_expert(means))
    assert s.experts.spatial_attention(features) == {}


def test_with_a_text_tower_a_new_object_expert_gives_the_backbones_own_embedding():
    flags = {"backbone": TinyDual, "labels": "text-prompt", "small_words": False}
    model, _, objective = one_step("cot", {}, **flags)
    own = model.extractor.backbone.project(objective.step.features.pooled)
    torch.testing.assert_close(objective.step.embeddings.object, own)


def test_the_layers_keep_the_order_that_stored_optimiser_states_have(s):
    owners = [name.partition(".")[0] for name, _ in s.experts.named_parameters()]
    assert list(dict.fromkeys(owners)) == ["attentions", "object_expert", "attribute_expert"]


def test_the_modules_of_a_run_are_saved_without_the_rest_of_it(s):
    file = io.BytesIO()
    torch.save(list(s.experts.children()), file)
    assert b"czsl_cot.nn" in file.getvalue()
    assert b"czsl_core" not in file.getvalue()
