"""Whole runs on the small model, with the demo set."""

import csv
import shutil
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file
from torch.testing import assert_close

import czsl_core as czsl
import kit
import tiny_clip
from czsl_clip.backbone import Clip
from czsl_clip.soft_prompt import SoftPrompt
from czsl_core.data import demo


@pytest.fixture
def run(tmp_path):
    def make(recipe=None, folder=None, **flags):
        backbone = f"open-clip:{folder or tiny_clip.random_clip()}"
        out = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        return czsl.run(recipe, backbone=backbone, out=out, device="cpu", **flags)

    return make


def photos():
    """Square, wide, tall and tiny ones."""
    files = sorted((demo.demo_table().parent / "images").iterdir())
    sizes = [(64, 64), (91, 50), (45, 70), (20, 23)]
    return [Image.open(file).resize(size) for file, size in zip(files, sizes, strict=False)]


def renamed(folder, colours):
    """The demo set's table, with other names for some colours."""
    header, *rows = csv.reader(demo.demo_table().read_text().splitlines())
    root = demo.demo_table().parent
    rows = [[root / image, colours.get(colour, colour), *rest] for image, colour, *rest in rows]
    with (folder / "renamed.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return folder / "renamed.csv"


def scores(run):
    """[photos, pairs] by the pairs' names."""
    answers = run.predict(photos(), top_k=30, bias=0)
    ordered = [sorted(a.predictions, key=lambda p: (p.attribute, p.object)) for a in answers]
    return torch.tensor([[each.score for each in row] for row in ordered])


def test_zero_shot_scores_equal_open_clips(run, reference):
    model, preprocess, tokenizer = reference
    texts = [f"a photo of {a} {o}" for a in sorted(demo.COLOURS) for o in sorted(demo.SHAPES)]
    images = model.encode_image(torch.stack([preprocess(photo) for photo in photos()]))
    expected = F.normalize(images) @ F.normalize(model.encode_text(tokenizer(texts))).T
    assert_close(scores(run("zero-shot")), expected, atol=1e-4, rtol=0)


def test_the_headline_command_runs_and_every_part_acts(tmp_path):
    backbone = f"open-clip:{tiny_clip.random_clip()}"
    parts = "--backbone", backbone, "--composer", "defa-fusion", "--augmenter", "maa"
    printed = kit.czsl_json("run", *parts, "--out", tmp_path)
    finished = czsl.load_run(tmp_path)
    assert printed["test"] == finished.metrics["test"]
    first, last = (finished.history[epoch]["loss"] for epoch in (0, -1))
    assert {"maa/composed", "disentangle", "reconstruct"} <= set(last)
    assert last["cross-entropy/composed"] < first["cross-entropy/composed"]


def test_the_ut_zappos_recipe_runs_with_another_backbone_and_word_source(run):
    finished = run("defa-ut-zappos", words="clip", epochs=4)
    assert finished.history[-1]["loss"]["total"] < finished.history[0]["loss"]["total"]
    assert set(finished.metrics["test"]) >= {"closed", "open", "open_feasible"}
    assert_close(scores(czsl.load_run(finished.path)), scores(finished), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("recipe", "flags"),
    [
        (None, {"encoder": "cot-experts"}),
        ("csp", {"overrides": {"labels.soft-prompt.dropout": 0}}),
        ("cot-vaw-czsl", {"words": "clip"}),
    ],
)
def test_other_methods_learn_on_it(recipe, flags, run):
    first, last = (epoch["loss"] for epoch in run(recipe, epochs=2, **flags).history)
    real = [term for term in first if term.startswith("cross-entropy")]
    assert sum(last[term] for term in real) < sum(first[term] for term in real)


def test_a_fresh_lora_changes_nothing(run):
    fresh = run("zero-shot", overrides={"tuning.mode": "lora"})
    assert any("lora_A" in name for name in fresh.parts("backbone")["open-clip"].state_dict())
    assert_close(scores(fresh), scores(run("zero-shot")), atol=5e-4, rtol=0)  # Rounded elsewhere.


def test_two_steps_move_every_adapter_and_no_frozen_weight(run):
    overrides = {
        "tuning.mode": "lora",
        "tuning.blocks": 3,
        "tuning.lora_rank": 5,
        "tuning.lora_targets": "query,key,value,output",
        "train.batch_size": 180,
        "train.zero_shot_floor": False,
    }
    fresh, trained = (run(epochs=epochs, overrides=overrides) for epochs in (0, 1))
    before, after = (each.parts("backbone")["open-clip"].state_dict() for each in (fresh, trained))
    adapters = {name for name in before if "lora_" in name}
    assert Counter(name.split(".")[3] for name in adapters) == {"1": 8, "2": 8, "3": 8}
    assert {tuple(before[name].shape) for name in adapters} == {(5, 48), (48, 5)}
    assert {name for name in before if not torch.equal(before[name], after[name])} == adapters
    stored = load_file(trained.path / "weights.safetensors")
    assert {k.removeprefix("backbone/") for k in stored if k.startswith("backbone/")} == adapters


@pytest.mark.parametrize("room", [True, False])
def test_the_trunk_below_lora_runs_once_if_the_disk_has_room(room, run, monkeypatch, tmp_path):
    monkeypatch.setenv("CZSL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=room * 10**12))
    passed, run_block = Counter(), Clip.run_block

    def counted(own, index, state):
        passed[index] += len(state)
        return run_block(own, index, state)

    monkeypatch.setattr(Clip, "run_block", counted)
    run(data=demo.draw(tmp_path / "data", 100, 32), epochs=3, overrides={"tuning.mode": "lora"})
    assert passed[2] == passed[3] >= 3 * 80
    assert passed[0] == passed[1]
    assert passed[1] < 1.5 * 100 if room else passed[1] >= 3 * 80  # The cache pads its batches.


def test_more_tuned_blocks_than_there_are_is_refused(run):
    with pytest.raises(czsl.UserError, match=r"is 12.*--set tuning\.blocks=4"):
        run("defa-cgqa", words="clip")


def test_fine_tuning_leaves_the_text_tower_alone(run, backbone):
    tuned = run(epochs=1, overrides={"tuning.mode": "full"}).parts("backbone")["open-clip"]
    assert not torch.equal(tuned.visual.conv1.weight, backbone.visual.conv1.weight)
    assert_close(tuned.text.state_dict(), backbone.text.state_dict(), atol=0, rtol=0)


def test_a_run_follows_its_weights_and_refuses_others(run, tmp_path):
    folder = shutil.copytree(tiny_clip.random_clip(), tmp_path / "clip")
    finished = run("zero-shot", folder)
    tiny_clip.save(folder, seed=1)
    with pytest.raises(czsl.UserError, match="weights are not those"):
        czsl.load_run(finished.path)
    moved = czsl.load_run(finished.path, backbone=f"open-clip:{tiny_clip.random_clip()}")
    assert torch.equal(scores(moved), scores(finished))


def test_an_evaluation_encodes_no_candidate_once_per_batch(run, monkeypatch, tmp_path):
    table, asked, pairs = demo.draw(tmp_path / "data", 1400, 16), [], SoftPrompt.pairs
    monkeypatch.setattr(SoftPrompt, "pairs", lambda own, p: asked.append(len(p)) or pairs(own, p))
    run(data=table, epochs=0, labels="soft-prompt")  # Each split has three batches.
    assert sorted(asked) == [23, 26, 27, 30]  # The probe's seen pairs, and each world's once.


def test_a_name_too_long_for_the_context_stops_the_command(tmp_path):
    table = renamed(tmp_path, {"red": "very " * 14 + "red"})
    backbone = f"open-clip:{tiny_clip.random_clip()}"
    message = kit.refused("run", "--data", table, "--backbone", backbone, "--out", tmp_path / "run")
    assert "has 15 tokens" in message


@pytest.mark.parametrize(("recipe", "words"), [("defa", None), ("defa-ut-zappos", "clip")])
def test_a_fresh_defa_starts_near_zero_shot(recipe, words, run):
    folder = tiny_clip.pretrained_clip()
    zero_shot = run("zero-shot", folder).metrics["test"]["closed"]["exact"]
    fresh = run(recipe, folder, epochs=0, words=words).metrics["test"]["closed"]["exact"]
    assert zero_shot["auc"] > 15  # Chance is 1.
    assert fresh["auc"] == pytest.approx(zero_shot["auc"], rel=0.3)


def test_defa_learns_unseen_pairs_on_a_pretrained_clip(run, tmp_path):
    """The captions never had these words, so pretraining alone cannot give the answer."""
    words = ["crimson", "amber", "lemon", "jade", "navy", "violet"]
    table = renamed(tmp_path, dict(zip(demo.COLOURS, words, strict=True)))
    flags = {"data": table, "overrides": {"train.learning_rate": 5e-3}}
    fresh, trained = (
        run("defa", tiny_clip.pretrained_clip(), epochs=epochs, **flags).metrics["test"]["closed"]
        for epochs in (0, 20)
    )
    assert trained["best_unseen"] > max(70, fresh["best_unseen"] + 30)  # Chance is 25.
    assert trained["exact"]["auc"] > fresh["exact"]["auc"] + 10
