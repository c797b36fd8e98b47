"""A run with no recipe."""

import pytest

import czsl_core
import czsl_tools
from czsl_core.testing.tiny import TinyDual
from kit import small, train

pytestmark = pytest.mark.usefixtures("default_recipe")

CROSS = {"backbone": "clip-vitl14", "composer": "defa-fusion", "augmenter": "maa"}


def losses(settings):
    return {choice.name for choice in settings.of_kind("loss")}


def test_no_recipe_is_the_recipe_default_in_runs_and_sweeps():
    settings = czsl_core.resolve(**CROSS)
    assert settings == czsl_core.resolve("default", **CROSS)
    assert {"probes", "reconstruct"} <= losses(settings) and settings["train.average"]
    assert settings["train.zero_shot_floor"]
    [planned] = czsl_tools.plan_sweep(seeds=[0], **CROSS)
    assert planned.settings.flat() == settings.flat()


@pytest.mark.parametrize("recipe", ["plain", "defa-ut-zappos", "cot-mit-states", "csp"])
def test_a_named_recipe_takes_nothing_from_it(recipe):
    settings = czsl_core.resolve(recipe)
    assert "probes" not in losses(settings) and not settings["train.average"]


def test_a_bare_zero_epochs_is_still_zero_shot():
    expected = czsl_core.resolve("zero-shot").choices
    assert czsl_core.resolve(backbone="clip-vitl14", epochs=0).choices == expected
    [planned] = czsl_tools.plan_sweep(seeds=[0], backbone="clip-vitl14", epochs=0)
    assert planned.settings.choices == expected


def test_a_run_from_an_earlier_one_keeps_that_ones_parts(tmp_path):
    earlier = train(tmp_path, "plain", epochs=1)
    assert losses(czsl_core.resolve(start_from=earlier.path)) == {"cross-entropy"}


def test_it_learns_more_than_the_named_parts_alone(tmp_path):
    flags = CROSS | {"backbone": TinyDual, "small_words": False, "epochs": 4}
    few_steps = {"train.min_steps": 60, "train.zero_shot_floor": False}
    areas = {}
    for recipe in (None, "plain"):
        run = czsl_core.run(recipe, out=tmp_path / str(recipe), **small(few_steps, **flags))
        areas[recipe] = run.metrics["val"]["closed"]["exact"]["auc"]
        assert czsl_core.load_run(run.path, device="cpu").evaluate() == run.metrics
    assert areas[None] > areas["plain"] + 5


def test_settings_of_the_plain_parts_still_reach_them():
    settings = czsl_core.resolve(overrides={"encoder.mlp.hidden": 7})
    assert settings.of_kind("encoder")[0].options.hidden == 7 and "probes" in losses(settings)
    own_losses = {"parts.loss": ["cross-entropy"]}
    assert czsl_core.resolve(overrides=own_losses) == czsl_core.resolve("plain")


@pytest.mark.parametrize("backbone", ["clip-vitb16", "clip-vitl14", "siglip-b16"])
def test_best_finetuned_is_lora_on_every_block_of_a_text_tower_backbone(backbone):
    settings = czsl_core.resolve("best-finetuned", backbone=backbone)
    assert (settings["tuning.mode"], settings["tuning.blocks"]) == ("lora", "all")
    assert czsl_core.resolve("best-finetuned")["tuning.mode"] == "full"
