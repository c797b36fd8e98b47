"""ClusPro's two stages, assignment, InfoNCE and moving prototypes."""

import pytest
import torch

from czsl_core.training.objective import Objective
from literal_attention import close, disturbed, mean, pin_dropout, surprise, unit

K, PHOTOS, PATHS = 3, 8, ("attribute", "object")


@pytest.fixture(autouse=True)
def pinned(monkeypatch):
    pin_dropout(monkeypatch)
    with torch.no_grad():
        yield


def built(overrides=None, **flags):
    overrides = {"loss.cluspro.prototypes": K} | (overrides or {})
    model, batch = disturbed("cluspro", overrides, PHOTOS, **flags)
    return model, batch, model.parts["loss/cluspro"].prototypes


def stage(layers, rows):
    rows = [layers.linear.weight @ row for row in rows]
    centre = mean(rows)
    deviation = (mean((row - centre) ** 2 for row in rows) + 1e-5).sqrt()
    norm = layers.norm
    return [0.5 * ((row - centre) / deviation * norm.weight + norm.bias).relu() for row in rows]


def shares(features, prototypes):
    """Sinkhorn's plan for the whole batch and one primitive's prototypes, a row to a photo."""
    plan = [[torch.exp((unit(f) @ p).double() / 0.05) for p in prototypes] for f in features]
    for _ in range(3):
        totals = [sum(row[k] for row in plan) for k in range(K)]
        plan = [[row[k] / totals[k] for k in range(K)] for row in plan]
        plan = [[value / sum(row) for value in row] for row in plan]
    return torch.tensor(plan)


def own_shares(model, batch, prototypes, features, side):
    """Each photo's primitive's first row among the prototypes, and the photo's shares."""
    for i, primitive in enumerate(batch.labels[:, side].tolist()):
        first = K * (primitive + side * len(model.context.attributes))
        yield first, shares(features, prototypes[first : first + K])[i]


def hsic(first, second):
    centring = torch.eye(PHOTOS) - 1 / PHOTOS
    left, right = (
        torch.tensor([[unit(u) @ unit(v) for v in rows] for u in rows]) for rows in (first, second)
    )
    return torch.trace(left @ centring @ right @ centring) / (PHOTOS - 1) ** 2


def test_each_primitive_has_two_stages_on_the_projected_feature():
    model, batch, _ = built()
    encoder, features = model.parts["encoder/cluspro"], model.features(batch.inputs)
    fast, projected = encoder(features), model.context.backbone.project(features.pooled)
    close(fast.direct, projected)
    for path in PATHS:
        first = stage(encoder.first[path], projected)
        close(fast.extras[f"first {path}"], torch.stack(first))
        close(fast[path], torch.stack(stage(encoder.second[path], first)), atol=1e-3)


@pytest.mark.parametrize("encoder", ["cluspro", "troika"])
def test_infonce_finds_the_prototype_with_the_largest_share_among_all(encoder):
    model, batch, prototypes = built({"loss.cluspro.decorrelation": 2}, encoder=encoder)
    table = list(prototypes.normal_(std=0.1))
    if encoder == "cluspro":
        second, split = model.parts["encoder/cluspro"].second, K * len(model.context.attributes)
        table = stage(second["attribute"], table[:split]) + stage(second["object"], table[split:])
    objective = Objective(model)
    total, images, slow, chosen = objective(batch), objective.step.embeddings, {}, {}
    for side, path in enumerate(PATHS):
        clustered = images.extras.get(f"first {path}", images[path])
        found = own_shares(model, batch, prototypes, clustered, side)
        chosen[path] = [first + int(row.argmax()) for first, row in found]
        slow[path] = mean(
            surprise([unit(image) @ unit(each) / 0.1 for each in table], right)
            for image, right in zip(images[path], chosen[path], strict=True)
        )
        close(objective.terms[f"cluspro/{path}"], slow[path])
    attributes, objects = ([table[row] for row in chosen[path]] for path in PATHS)
    decorrelation = hsic(images.attribute, objects) + hsic(images.object, attributes) / 2
    close(objective.terms["cluspro/decorrelation"], decorrelation, atol=1e-6)
    plain = sum(value for name, value in objective.terms.items() if "cluspro" not in name)
    close(total, plain + 0.1 * (slow["attribute"] + slow["object"] + 2 * decorrelation))


@pytest.mark.parametrize("deviation", [0, 0.1])
def test_a_prototype_moves_towards_the_unit_mean_of_its_drawn_members(deviation, monkeypatch):
    model, batch, prototypes = built()
    assert not prototypes.any()
    slow, draws = prototypes.normal_(std=deviation).clone(), torch.rand(2, PHOTOS, K)
    monkeypatch.setattr(torch, "rand_like", lambda _: draws)
    objective, members = Objective(model), {}
    objective(batch)
    for side, path in enumerate(PATHS):
        features = objective.step.embeddings.extras[f"first {path}"]
        for i, (first, row) in enumerate(own_shares(model, batch, slow, features, side)):
            drawn = int((row - (-draws[side, i].log()).log()).argmax())
            members.setdefault(first + drawn, []).append(features[i])
    assert max(map(len, members.values())) > 1
    for row, features in members.items():
        slow[row] = 0.99 * slow[row] + 0.01 * unit(mean(features))
    model.parts["loss/cluspro"].after_step(objective.step)
    close(prototypes, slow, atol=1e-6)


def test_prototypes_leave_the_running_statistics_to_the_photos():
    model, batch, prototypes = built()
    prototypes.normal_()
    objective, second = Objective(model), model.parts["encoder/cluspro"].second["object"]
    objective(batch)
    first = objective.step.embeddings.extras["first object"]
    close(second.norm.running_mean, 0.1 * mean(second.linear(row) for row in first))
