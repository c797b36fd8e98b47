"""Partners, rates, phases, and what else a part may read in training."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import czsl_core as czsl
from czsl_core.settings.schema import Train
from czsl_core.testing.tiny import TinyVit
from czsl_core.training.objective import Objective
from czsl_core.training.optimizer import parameter_groups
from czsl_core.training.phases import next_phase
from czsl_core.training.trainer import Trainer
from kit import build, small, train


class Neighbours(czsl.Loss):
    def choose_partners(self, labels, progress):
        self.chosen = torch.randint(-40, 100, (len(labels), 3)).clamp_min(-1)
        return self.chosen

    def forward(self, step):
        self.got, self.pooled = step.partners, step.features_of(step.partners.inputs).pooled
        return {}


def test_a_loss_gets_the_several_partners_that_it_chose():
    model, batches = build(None, {"train.batch_size": 1000}, loss=Neighbours)
    objective, loss = Objective(model), model.of_kind("loss")["neighbours"]
    objective(batch := next(batches.epoch(0)))
    places = (loss.chosen >= 0).nonzero()
    assert 0 < len(places) < loss.chosen.numel()
    assert torch.equal(torch.stack([loss.got.rows, loss.got.slots], 1), places)
    ids = loss.chosen[tuple(places.T)]
    assert torch.equal(loss.got.labels, model.context.train_labels[ids])
    assert_close(loss.pooled, objective.step.features.pooled[batch.ids.argsort()[ids]])


class Slow(czsl.Composer):
    def __init__(self, options, context):
        super().__init__(options, context)
        self.fast, self.slow = (nn.Linear(context.width, context.width) for _ in range(2))

    def rate_factors(self):
        return {"slow": 0.25}

    def forward(self, attributes, objects):
        return self.fast(attributes) + self.slow(objects)


def test_a_submodule_learns_at_its_share_of_the_kinds_rate():
    rates = {"train.rates.composer": 0.4}
    model, _ = build(None, rates, composer=Slow)
    groups = parameter_groups(model, czsl.resolve(**small(rates, composer=Slow)).config)
    rate = {weight: group["peak"] for group in groups for weight in group["params"]}
    assert (rate[model.composer.fast.bias], rate[model.composer.slow.bias]) == (0.4, 0.1)
    assert rate.keys() == {weight for weight in model.parameters() if weight.requires_grad}


@pytest.mark.parametrize(
    ("aucs", "settings", "phases"),
    [
        ([1, 2, 3, 4], {}, "0000"),
        ([1, 2, 3, 4], {"phase_ends": [0.5]}, "0011"),
        ([1], {"phase_ends": [0.5]}, "1"),
        ([1, 2, 2, 1, 1, 1, 1, 1], {"phase_ends": [0.9], "phase_patience": 2}, "00001111"),
        ([5, 4, 1, 2, 3, 2, 1, 1], {"phase_ends": [0.8, 0.9], "phase_patience": 1}, "00111122"),
    ],
)
def test_a_phase_ends_at_its_fraction_or_when_its_patience_runs_out(aucs, settings, phases):
    history = []
    for auc in aucs:
        phase = next_phase(history, Train(epochs=len(aucs), **settings))
        history.append({"phase": phase, "val": {"exact": {"auc": auc}}})
    assert "".join(str(entry["phase"]) for entry in history) == phases


def test_a_phase_restarts_the_optimiser_and_a_resume_changes_nothing(tmp_path, monkeypatch):
    settings, real, fresh = {"train.phase_ends": [0.5], "train.patience": 1}, Trainer._epoch, []

    def epoch(trainer, number, phase):
        fresh.append(not trainer.optimizer.state)
        if len(fresh) == stop:
            raise KeyboardInterrupt
        return real(trainer, number, phase)

    monkeypatch.setattr(Trainer, "_epoch", epoch)
    settings["train.learning_rate"], stop = 1e-9, 0  # No epoch improves on the first.
    whole = train(tmp_path / "whole", None, settings, epochs=6)
    assert [entry["phase"] for entry in whole.history] == [0, 0, 0, 1]
    assert fresh == [True, False, False, True]
    stop = len(fresh) + 4
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "broken", None, settings, epochs=6)
    resumed = czsl.run(out=tmp_path / "broken", resume=True)
    assert [e["loss"] for e in resumed.history] == [e["loss"] for e in whole.history]
    assert fresh[-1]


def test_the_open_world_can_choose_the_epoch(tmp_path):
    run = train(tmp_path, None, {"train.validation_world": "open", "train.keep": "best"})
    best = max(entry["val"]["exact"]["auc"] for entry in run.history)
    closed, open_ = (run.metrics["val"][world]["exact"]["auc"] for world in ("closed", "open"))
    assert best == open_ != closed


class Reader(czsl.PrimitiveEncoder):
    gives = ("attribute", "object", "composed")

    def __init__(self, options, context):
        super().__init__(options, context)
        self.head = czsl.Head(context)

    def needs(self):
        return czsl.Needs(states=(1, 3), views=2, moments=(2,))

    def forward(self, features):
        own = self.head(features.pooled)
        return czsl.Embeddings(attribute=own, object=2 * own, composed=4 * own)


@pytest.mark.parametrize("tuning", [{}, {"tuning.mode": "full", "tuning.blocks": 1}])
@torch.no_grad()
def test_states_moments_and_views_come_through_the_cache_as_the_backbone_gives_them(tuning):
    model, batches = build(None, tuning, backbone=TinyVit, encoder=Reader)
    batch, backbone = next(batches.epoch(0)), model.extractor.backbone
    raw = batches.main.files.read(batches.photos[batch.ids])
    pixels, found = model.extractor.normalised(raw["pixels"]).state, model.features(batch.inputs)

    def states(pixels):
        all_ = [backbone.stem(pixels)]
        for index in range(4):
            all_.append(backbone.run_block(index, all_[-1]))
        return all_

    assert_close(found.states, {d: states(pixels)[d] for d in (1, 3)}, atol=0.02, rtol=0.01)
    cells = backbone.to_map(states(pixels)[2]).flatten(2)
    moments = torch.stack([cells.mean(2), cells.std(2, correction=0)], 1)
    assert_close(found.moments, {2: moments}, atol=0.02, rtol=0.01)
    for view, crop in enumerate([pixels[..., :24, :24], pixels[..., 8:, 8:].flip(3)]):
        expected = backbone.finish(states(F.interpolate(crop, 32, mode="bilinear"))[-1])[0]
        assert_close(found.views[:, view], expected, atol=0.02, rtol=0.01)


@pytest.mark.parametrize(("composer", "times"), [("none", 4), ("sum", 7)])
def test_an_encoder_can_give_the_composed_path(composer, times):
    model, batches = build(encoder=Reader, composer=composer)
    embeddings = model.embed(next(batches.epoch(0)).inputs)
    assert model.context.paths["composed"].score == 1
    assert_close(embeddings.composed, times * embeddings.attribute)
