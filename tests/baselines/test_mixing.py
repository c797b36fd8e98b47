"""Mixup, CutMix and manifold mixup."""

from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import kit
from czsl_core import PIXELS, Activations, Partners, UserError
from czsl_core.testing.tiny import TinyVit


def augmented(first_step, name, overrides=None, **flags):
    model, piece, objective = first_step("compcos", overrides, augmenter=name, **flags)
    partners = piece.partners[name]
    [samples] = model.of_kind("augmenter")[name].augment(objective.step, partners)
    assert samples.labels.equal(piece.labels)
    assert samples.partner_labels.equal(partners.labels)
    return model, objective.step, partners, samples


def draw(augmenter, count, rows=12, columns=20):
    """Mix photos of ones with photos of zeros → the pixels, and the share of each."""
    own, others = (
        Activations(PIXELS, {"state": torch.full((count, 3, rows, columns), v)}) for v in (1.0, 0.0)
    )
    labels = torch.zeros(count, 2, dtype=torch.long)
    step = SimpleNamespace(labels=labels, embed=lambda x: x.state, advance=lambda x, depth: x)
    partners = Partners(rows=torch.arange(count), labels=labels, inputs=others, own_inputs=own)
    [samples] = augmenter.augment(step, partners)
    return samples.embeddings, samples.share


def augmenter_of(first_step, name, **options):
    overrides = {f"augmenter.{name}.{key}": value for key, value in options.items()}
    model, piece, _ = first_step("compcos", overrides, augmenter=name)
    return model.of_kind("augmenter")[name], piece


def test_mixup_classifies_blended_pixels_against_blended_one_hot_labels(first_step):
    model, step, partners, samples = augmented(first_step, "mixup", {"augmenter.mixup.alpha": 1})
    pixels, targets = [], torch.zeros(len(samples.labels), len(model.seen_pairs))
    for i, share in enumerate(samples.share):
        pixels.append(share * partners.own_inputs.state[i] + (1 - share) * partners.inputs.state[i])
        targets[i, model.seen_index[tuple(samples.labels[i])]] += share
        targets[i, model.seen_index[tuple(partners.labels[i])]] += 1 - share
    slow = model.embed(Activations(PIXELS, {"state": torch.stack(pixels)}))
    assert_close(samples.embeddings.direct, slow.direct, atol=2e-3, rtol=0)
    logits = step.compare("direct", samples.embeddings, step.label_embeddings("direct"))
    terms = model.of_kind("loss")["cross-entropy"].virtual(step, samples)
    assert_close(terms["direct"], F.cross_entropy(logits, targets, reduction="none"))


@pytest.mark.parametrize("alpha", [0.01, 0.2, 2])
def test_the_share_has_the_moments_of_its_beta_distribution(first_step, alpha):
    _, share = draw(augmenter_of(first_step, "mixup", alpha=alpha)[0], 20_000, 1, 1)
    assert share.mean().item() == pytest.approx(0.5, abs=0.015)
    assert share.var().item() == pytest.approx(1 / (8 * alpha + 4), rel=0.03)


def test_cutmix_pastes_one_box_and_its_share_is_the_area_left(first_step):
    pixels, share = draw(augmenter_of(first_step, "cutmix")[0], 2000)
    assert_close(share, pixels.mean((1, 2, 3)))
    pasted = pixels == 0
    assert (pasted | (pixels == 1)).all() and (pasted == pasted[:, :1]).all()
    for box in pasted[:100, 0]:
        if len(cells := box.nonzero()):
            (top, left), (bottom, right) = cells.amin(0), cells.amax(0)
            assert box[top : bottom + 1, left : right + 1].all()
    # A side of length l, centred anywhere and cut at the edges, covers l − l²/4 on average. With
    # l² uniform, the mean of (l − l²/4)² is 1/2 − 1/5 + 1/48.
    assert 1 - share.mean().item() == pytest.approx(1 / 2 - 1 / 5 + 1 / 48, abs=0.015)


def test_manifold_mixup_blends_the_states_and_runs_the_rest_of_the_backbone(first_step):
    model, _, partners, samples = augmented(
        first_step, "manifold-mixup", {"augmenter.manifold-mixup.depths": 2}, backbone=TinyVit
    )
    assert partners.inputs.depth == 2
    backbone, share = model.extractor.backbone, samples.share[:, None, None]
    state = share * partners.own_inputs.state + (1 - share) * partners.inputs.state
    pooled = backbone.norm(backbone.layers[3](backbone.layers[2](state)))[:, 0]
    slow = model.of_kind("encoder")["mlp"].heads["direct"](pooled)
    assert_close(samples.embeddings.direct, slow, atol=5e-3, rtol=0)


def test_manifold_mixup_draws_each_quarter_of_the_backbone(first_step):
    model, piece, objective = first_step("compcos", augmenter="manifold-mixup")
    partners, augmenter = piece.partners["manifold-mixup"], model.parts["augmenter/manifold-mixup"]
    own, others = (x.apply(lambda t: t[:1]) for x in (partners.own_inputs, partners.inputs))
    mixes = [augmenter.combine(objective.step, own, others, torch.ones(1)) for _ in range(40)]
    assert {mixed.depth for mixed, _ in mixes} == {1, 2, 3, 4}


@pytest.mark.parametrize("depths", ["5", "-2,3"])
def test_a_depth_that_the_backbone_lacks_is_refused(depths):
    with pytest.raises(UserError, match=r"has the depths -1 \(pixels\) to 4"):
        kit.build(overrides={"augmenter.manifold-mixup.depths": depths}, augmenter="manifold-mixup")


def test_partners_come_from_all_of_training_on_the_given_share_of_steps(first_step):
    augmenter, piece = augmenter_of(first_step, "cutmix", probability=0.3)
    drawn = [augmenter.partners(piece.labels, piece.progress) for _ in range(1000)]
    drawn = [each for each in drawn if each is not None]
    assert 250 < len(drawn) < 350
    assert torch.cat(drawn).unique().tolist() == list(range(len(augmenter.context.train_labels)))
    assert augmenter.augment(None, None) == []
