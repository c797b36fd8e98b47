"""SCEN and the shared PartnerSampler against their definitions, written out slowly."""

from collections import Counter
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from czsl_baselines.common.partners import PartnerSampler
from literal import cos, cross_entropy

PARTNERS, MARGIN = 3, 0.02
NARROW = {"encoder.scen.trunk_hidden": 9, "encoder.scen.hidden": 13, "train.batch_size": 6}


@pytest.fixture(scope="module")
def scen(first_step):
    settings = {"loss.scen.partners": PARTNERS, "loss.scen.margin": MARGIN}
    return first_step("scen", NARROW | settings, labels="word-mlp")


def two_layers(network, vector):
    first, norm, last = network[0], network[1], network[-1]
    hidden = first.weight @ vector + first.bias
    centred = hidden - hidden.mean()
    hidden = centred / (centred.square().mean() + 1e-5).sqrt() * norm.weight + norm.bias
    return last.weight @ hidden.relu() + last.bias


def embedded(model, path, x):
    encoder = model.context.parts["encoder"]
    return two_layers(encoder.heads[path], two_layers(encoder.trunk, x)).relu()


def triplets(model, path, photo, positive, negatives):
    def distance(other):
        u, v = embedded(model, path, photo), embedded(model, path, other)
        return float(torch.dist(u / u.norm(), v / v.norm()))

    return sum(max(distance(positive) - distance(each) + MARGIN, 0.0) for each in negatives)


def contrast(model, piece):
    partners, slow = piece.partners["loss/scen"], {"attribute": [], "object": []}
    others = model.features(partners.inputs).pooled
    for row, x in enumerate(model.features(piece.inputs).pooled):
        own = [i for i in range(len(others)) if partners.rows[i] == row]
        for side, path in enumerate(slow):
            alike = [i for i in own if partners.labels[i, side] == piece.labels[row, side]]
            unlike = [others[i] for i in own if i not in alike]
            slow[path].append(triplets(model, path, x, others[alike[0]], unlike) if own else 0.0)
    return {path: torch.tensor(values) for path, values in slow.items()}


@torch.no_grad()
def test_scores_and_the_total_loss_are_the_papers(scen):
    model, piece, objective = scen
    words, seen = model.labels.words, model.seen_pairs.tolist()

    def compose(linear, attribute, object_):
        return linear.weight @ torch.cat([object_, attribute]) + linear.bias

    labels = [compose(model.labels.first, words.attributes[a], words.objects[o]) for a, o in seen]
    scores, losses = [], []
    for x, (a, o) in zip(model.features(piece.inputs).pooled, piece.labels.tolist(), strict=True):
        attribute, object_ = embedded(model, "attribute", x), embedded(model, "object", x)
        composed = compose(model.composer.layer, attribute, object_)
        scores.append([cos(composed, label) for label in labels])
        losses.append(
            cross_entropy(composed, labels, seen.index([a, o]), 0.05)
            + 0.4 * cross_entropy(attribute, words.attributes, a, 0.05)
            + 0.6 * cross_entropy(object_, words.objects, o, 0.05)
        )
    fast = model.score(model.embed(piece.inputs), model.candidates(model.seen_pairs))
    assert_close(fast, torch.tensor(scores))
    total = torch.tensor(losses) + 0.1 * sum(contrast(model, piece).values())
    assert_close(objective.total, total.mean())


@pytest.mark.parametrize("alone", [[], [0, 3]])
@torch.no_grad()
def test_the_contrast_sums_a_triplet_for_each_partner_that_lacks_the_primitive(scen, alone):
    model, piece, objective = scen
    drawn = piece.partners["loss/scen"]
    kept = ~torch.isin(drawn.rows, torch.tensor(alone))
    partners = replace(
        drawn,
        rows=drawn.rows[kept],
        slots=drawn.slots[kept],
        labels=drawn.labels[kept],
        inputs=drawn.inputs.apply(lambda each: each[kept]),
    )
    piece = replace(piece, partners={"loss/scen": partners})
    objective(piece)
    objective.step.partners = partners
    assert_close(model.of_kind("loss")["scen"](objective.step), contrast(model, piece))


@torch.no_grad()
def test_the_contrast_is_zero_where_no_photo_has_partners(scen):
    _, piece, objective = scen
    objective(replace(piece, partners={"loss/scen": None}))
    assert objective.terms["scen/attribute"] == objective.terms["scen/object"] == 0


def test_partners_are_uniform_over_exactly_the_photos_that_share_one_primitive(scen, all_pairs):
    photos = [(1, 2), (0, 0), (1, 0), (3, 2), (0, 0), (1, 2), (0, 4), (1, 1), (0, 2), (5, 3)]
    photos += [(1, 2), (3, 0), (4, 2), (0, 0)]
    context = replace(scen[0].context, train_labels=torch.tensor(photos))
    pairs, count = all_pairs(context), 2000
    torch.manual_seed(0)
    drawn = PartnerSampler(context).draw(pairs, count).tolist()
    for (a, o), row in zip(pairs.tolist(), drawn, strict=True):
        same_attribute = [i for i, (b, p) in enumerate(photos) if b == a and p != o]
        same_object = [i for i, (b, p) in enumerate(photos) if b != a and p == o]
        if not (same_attribute and same_object):
            assert row == [-1] * 2 * count
            continue
        for qualifying, half in (same_attribute, row[:count]), (same_object, row[count:]):
            shares = {i: times / count for i, times in Counter(half).items()}
            assert shares == pytest.approx(dict.fromkeys(qualifying, 1 / len(qualifying)), abs=0.04)
