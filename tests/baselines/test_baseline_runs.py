"""Whole runs, on photos so plain that a backbone with random weights can tell them apart."""

import colorsys
import itertools
import random

import pytest
import torch
from PIL import Image

import czsl_core
import kit
import tiny_clip
from czsl_core.testing.tiny import TinyDual

LEARNED = 20
"""An AUC far above what guessing gets."""


@pytest.fixture(scope="module")
def banners(tmp_path_factory):
    """The attribute is the hue of a photo's top half, and the object the grey of its bottom."""
    folder, noise = tmp_path_factory.mktemp("banners"), random.Random(0)
    hues, greys = ["red", "green", "cyan", "purple"], ["coal", "slate", "stone", "ash", "snow"]
    lines = ["image,attribute,object,split"]
    for a, o in itertools.product(range(4), range(5)):
        held_out = ["val"] * 3 + ["test"] if (a + o) % 5 == 1 else None
        for split in held_out or ["train"] * 6 + ["val", "test"]:
            hue = colorsys.hsv_to_rgb(a / 4, 1, 230)
            top, bottom = (
                tuple(round(value + noise.uniform(0, 12)) for value in colour)
                for colour in (hue, [60 * o] * 3)
            )
            photo, name = Image.new("RGB", (32, 32), bottom), f"{len(lines)}.png"
            photo.paste(top, (0, 0, 32, 16))
            photo.save(folder / name)
            lines.append(f"{name},{hues[a]},{greys[o]},{split}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"


def auc(metrics):
    return metrics["val"]["closed"]["exact"]["auc"]


def scores(run, banners):
    answers = run.predict([banners.parent / "1.png"], top_k=20)
    return [(each.attribute, each.object, each.score) for each in answers[0].predictions]


@pytest.mark.parametrize("recipe", ["visual-product", "le-plus", "aop", "compcos", "cge"])
def test_each_recipe_learns_unseen_pairs_and_reloads(recipe, small, banners, tmp_path):
    quick = {"train.learning_rate": 0.02, "train.batch_size": 16, "encoder.mlp.hidden": 64}
    run = kit.train(tmp_path, **small(recipe, quick, data=banners, epochs=12))
    assert auc(run.metrics) > LEARNED
    reloaded = czsl_core.load_run(tmp_path, plugins=[kit.TinyCnn])
    assert scores(reloaded, banners) == scores(run, banners)


ON_WORDS = "tmn symnet compcos-open kg-sp scen oadis cape canet dlm prolt"
ON_TEXT = "dfsp plid cluspro cams tomcat"


@pytest.mark.parametrize("recipe", [*ON_WORDS.split(), *ON_TEXT.split()])
def test_a_recipes_name_is_enough_to_train_and_reload(recipe, banners, tmp_path):
    backbone = TinyDual if recipe in ON_TEXT else kit.TinyCnn
    chosen = czsl_core.resolve(recipe, backbone=backbone).choices
    quick = kit.narrow((each.kind, each.name) for each in chosen if each.kind != "words")
    quick |= {"train.learning_rate": 0.005, "train.batch_size": 16, "train.phase_ends": []}
    words = {"words": "random"} if any(each.kind == "words" for each in chosen) else {}
    flags = {"data": banners, "epochs": 3, "backbone": backbone, "small_words": False, **words}
    run = kit.train(tmp_path, recipe, quick, **flags)
    assert run.history[-1]["loss"]["total"] < run.history[0]["loss"]["total"]
    reloaded = scores(czsl_core.load_run(tmp_path, plugins=[backbone]), banners)
    assert reloaded == [pytest.approx(each, abs=1e-6) for each in scores(run, banners)]


@pytest.mark.parametrize(
    ("command", "terms"),
    [
        ("--recipe cge --augmenter maa", {"maa/direct"}),
        (
            "--recipe compcos --composer defa-fusion --augmenter cartesian",
            {"cross-entropy/composed", "cartesian/composed", "disentangle", "reconstruct"},
        ),
    ],
)
def test_a_baseline_trains_with_another_papers_parts(command, terms, banners, tmp_path):
    flags = ["--plugin", kit.TINY_PLUGIN, "--backbone", "small-cnn", "--words", "random"]
    flags += ["--data", banners, "--device", "cpu", "--epochs", 12, "--out", tmp_path]
    for setting in (
        "words.random.width=32",
        "encoder.mlp.hidden=64",
        "train.batch_size=16",
        "train.learning_rate=0.005",
        "evaluation.bootstrap=0",
    ):
        flags += ["--set", setting]
    metrics = kit.czsl_json("run", *command.split(), *flags)
    assert auc(metrics) > LEARNED
    history = czsl_core.load_run(tmp_path).history
    for term in terms | {"cross-entropy/direct"}:
        values = [epoch["loss"][term] for epoch in history if term in epoch["loss"]]
        assert values[-1] < values[0], term


def test_troika_learns_on_the_tiny_clip_and_leaves_its_weights_alone(banners, tmp_path):
    flags = {"backbone": f"open-clip:{tiny_clip.random_clip()}", "small_words": False}
    quick = {"train.learning_rate": 0.005, "train.batch_size": 16}
    fresh, trained = (
        kit.train(tmp_path / str(epochs), "troika", quick, data=banners, epochs=epochs, **flags)
        for epochs in (0, 6)
    )
    assert auc(fresh.metrics) < 5 and auc(trained.metrics) > LEARNED
    for kind in ("encoder", "labels", "scorer", "backbone"):
        [before], [after] = (run.parts(kind).values() for run in (fresh, trained))
        for (name, old), new in zip(before.named_parameters(), after.parameters(), strict=True):
            assert torch.equal(old, new) != new.requires_grad, name
    assert scores(czsl_core.load_run(trained.path), banners) == scores(trained, banners)


@pytest.mark.parametrize(
    ("sweep", "expected"),
    [
        ("cot-augmenters", [["maa"], [], ["mixup"], ["cutmix"], ["manifold-mixup"]]),
        ("cot-compcos", [[], ["maa"], [], ["maa"]]),
    ],
)
def test_cots_comparisons_plan_the_rows_of_its_tables(sweep, expected):
    runs = kit.czsl_json("sweep", sweep, "--seeds", 0, "--dry-run")["runs"]
    parts = [run["settings"]["parts"] for run in runs]
    assert [each["augmenter"] for each in parts] == expected
    plain = 2 if sweep == "cot-compcos" else 0
    encoders = ["mlp"] * plain + ["cot-experts"] * (len(runs) - plain)
    assert [each["encoder"] for each in parts] == encoders
