"""Whole runs on the small model, with the demo set."""

import json
import shutil
import sys

import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file
from torch.testing import assert_close

import czsl_core as czsl
import tiny_clip
from czsl_clip.soft_prompt import SoftPrompt
from czsl_core.cli.main import main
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
    files = sorted((demo.table().parent / "images").iterdir())
    sizes = [(64, 64), (91, 50), (45, 70), (20, 23)]
    return [Image.open(file).resize(size) for file, size in zip(files, sizes, strict=False)]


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


def test_the_headline_command_runs_and_every_part_acts(tmp_path, monkeypatch, capsys):
    words = f"run --composer defa-fusion --augmenter maa --json --out {tmp_path.as_posix()}".split()
    backbone = f"open-clip:{tiny_clip.random_clip()}"
    monkeypatch.setattr(sys, "argv", ["czsl", *words, "--backbone", backbone])
    with pytest.raises(SystemExit) as stopped:
        main()
    assert not stopped.value.code
    finished = czsl.load_run(tmp_path)
    assert json.loads(capsys.readouterr().out)["test"] == finished.metrics["test"]
    first, last = (finished.history[epoch]["loss"] for epoch in (0, -1))
    assert {"maa/composed", "disentangle", "reconstruct"} <= set(last)
    assert last["cross-entropy/composed"] < first["cross-entropy/composed"]


def test_the_ut_zappos_recipe_runs_with_another_backbone_and_word_source(run):
    finished = run("defa-ut-zappos", words="clip")
    assert len(finished.history) == 20
    assert finished.history[-1]["loss"]["total"] < finished.history[0]["loss"]["total"]
    assert set(finished.metrics["test"]) >= {"closed", "open", "open_feasible"}
    assert_close(scores(czsl.load_run(finished.path)), scores(finished), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("recipe", "flags"),
    [
        (None, {"encoder": "cot-experts"}),
        ("csp", {}),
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
        "tuning.lora_targets": "query,key,value,output",
        "train.batch_size": 180,
    }
    fresh, trained = (run(epochs=epochs, overrides=overrides) for epochs in (0, 1))
    before, after = (each.parts("backbone")["open-clip"].state_dict() for each in (fresh, trained))
    adapters = {name for name in before if "lora_" in name}
    assert len(adapters) == 2 * 4 * 2
    assert {name for name in before if not torch.equal(before[name], after[name])} == adapters
    stored = load_file(trained.path / "weights.safetensors")
    assert {k.removeprefix("backbone/") for k in stored if k.startswith("backbone/")} == adapters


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
    run(data=table, epochs=0)  # Each split has three batches.
    assert 30 <= sum(asked) <= 26 + 27 + 30


def test_defa_starts_at_zero_shot_and_learns_unseen_pairs(run):
    folder = tiny_clip.pretrained_clip()
    zero_shot, fresh, trained = (
        run(recipe, folder, epochs=epochs).metrics["val"]
        for recipe, epochs in [("zero-shot", 0), ("defa", 0), ("defa", 30)]
    )
    for m in zero_shot, fresh, trained:
        print(m)
    assert 0
