"""Each benchmark's plain way gives the values that ours does."""

import closed_world
import compcos_epoch
import cot_head
import fusion_grid
import pytest
import torch
from pytest import approx

import czsl_core
from kit import small


def test_closed_world_figures():
    given = closed_world.random_scores(500, 150, 40)
    expected, found = closed_world.plain(*given), czsl_core.score(*given)
    assert {name: found[name] for name in expected} == approx(expected) and expected["auc"] > 10


def test_cots_head():
    given = cot_head.experts_and_features(3, 5)
    torch.testing.assert_close(cot_head.ours(*given), cot_head.plain(*given))


@pytest.mark.parametrize("layers", [1, 3])
def test_the_grid_of_fusions(layers):
    given = fusion_grid.fusion_and_inputs(5, 7, layers)
    ways = fusion_grid.grid, fusion_grid.rows
    torch.testing.assert_close(*(fusion_grid.both_passes(way, *given) for way in ways))


def test_a_compcos_epoch():
    trainer = compcos_epoch.trainer_of(czsl_core.resolve("compcos", **small()))
    plain = compcos_epoch.Plain(trainer)
    for _ in range(10):
        expected = plain.epoch()
    assert trainer.loop.validate()["best_unseen"] == approx(expected["best_unseen"])
    assert expected["best_unseen"] > 0
