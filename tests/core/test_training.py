"""The training loop, and the metrics that a run ends with."""

import json

import pytest
import torch
from pytest import approx
from safetensors.torch import load_file

import czsl_core
from czsl_core import Loss, UserError
from czsl_core.settings.schema import Train
from czsl_core.training.objective import Objective
from czsl_core.training.optimizer import lr_multiplier
from kit import build, czsl, czsl_json, refused, rows, small_flags, table, train

CROSS = {"composer": "defa-fusion", "augmenter": ["maa", "cartesian"], "debiaser": "frequency"}


def weights(run):
    return load_file(run.path / "weights.safetensors")


def test_a_run_learns_unseen_pairs_and_keeps_its_best_epoch(tmp_path):
    run = train(tmp_path, "cot", {"train.learning_rate": 0.02, "train.keep": "best"}, epochs=20)
    areas = [entry["val"]["exact"]["auc"] for entry in run.history]
    assert run.metrics["val"]["closed"]["exact"]["auc"] == max(areas) > areas[0]
    assert run.metrics["test"]["closed"]["unseen_attribute_accuracy"] > 60


def test_the_seed_alone_decides_the_metrics_whatever_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CZSL_CACHE", str(tmp_path / "cache"))
    cold, warm = (train(tmp_path / name, "cot", **CROSS) for name in ("cold", "warm"))
    without = train(tmp_path / "without", "cot", {"runtime.cache": False}, **CROSS)
    for run in (warm, without):
        assert run.metrics == cold.metrics
        torch.testing.assert_close(weights(run), weights(cold), rtol=0, atol=0)
    other = train(tmp_path / "other", "cot", seed=1, **CROSS)
    assert other.history[0]["loss"] != cold.history[0]["loss"]


def test_evaluate_and_the_stored_recipe_give_the_runs_metrics_again(tmp_path):
    flags = [*small_flags(), "--recipe", "defa", "--epochs", 2, "--feasibility"]
    flags += ["--set", "evaluation.bootstrap=50"]
    figures, plugin = czsl_json("run", *flags, "--out", tmp_path / "a"), flags[2:4]
    stored = (tmp_path / "a/metrics.json").read_bytes()
    assert set(figures["test"]) == {"closed", "open", "open_feasible"}
    assert figures == json.loads(stored) == czsl_json("evaluate", tmp_path / "a", *plugin)
    assert figures == czsl_json("evaluate", tmp_path / "a", "--data", table(), *plugin)
    again = ["--recipe", tmp_path / "a/recipe.toml", "--out", tmp_path / "b"]
    assert figures == czsl_json("run", *again, *plugin)

    more = ["--top-k", 3, "--evaluator", "hubness", "--evaluator", "long-tail"]
    closed = czsl_json("evaluate", tmp_path / "a", *more, *plugin)["test"]["closed"]
    assert closed["exact"]["auc"] > figures["test"]["closed"]["exact"]["auc"]
    assert closed["hubness"]["neighbours"] == 20 and closed["long-tail"]["unseen"]["photos"] == 24
    assert "AUC" in czsl("evaluate", tmp_path / "a", *more, *plugin).stdout
    assert (tmp_path / "a/metrics.json").read_bytes() == stored


def test_test_photos_decide_nothing(tmp_path):
    """With other photos under the test rows, every choice and every weight stays the same."""
    listed = rows()
    tests = [row for row in listed if row["split"] == "test"]
    for row, image in zip(tests, [row["image"] for row in tests][::-1], strict=True):
        row["image"] = image
    lines = [",".join([str(table().parent / r.pop("image")), *r.values()]) for r in listed]
    (tmp_path / "t.csv").write_text("\n".join(["image,attribute,object,split", *lines]))
    first = train(tmp_path / "a", "cot", feasibility=True)
    second = train(tmp_path / "b", "cot", feasibility=True, data=tmp_path / "t.csv")
    assert first.metrics["test"] != second.metrics["test"]
    assert first.metrics["val"] == second.metrics["val"]
    for world, figures in second.metrics["test"].items():
        assert figures["calibrated"]["bias"] == first.metrics["val"][world]["calibrated"]["bias"]
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


def test_a_short_run_augments_and_early_stopping_waits_for_it(tmp_path):
    still = {"train.learning_rate": 1e-20, "train.patience": 1, "augmenter.maa.start": 0.5}
    still["augmenter.maa.probability"] = 1
    run = train(tmp_path, None, still, augmenter="maa", epochs=6)
    assert ["maa/composed" in entry["loss"] for entry in run.history] == [False] * 3 + [True]


def test_a_rate_of_zero_holds_one_kind_of_part_still(tmp_path):
    fresh = weights(train(tmp_path / "fresh", epochs=0))
    trained = weights(train(tmp_path / "trained", None, {"train.rates.encoder": 0}))
    moved = {key.rpartition("/")[0] for key in fresh if not torch.equal(fresh[key], trained[key])}
    assert moved == {"labels/word-mlp"}


def test_schedules():
    def factors(**settings):
        return [lr_multiplier(Train(**settings), step / 4, 4) for step in range(4)]

    assert factors(schedule="cosine") == approx([1, 0.8536, 0.5, 0.1464], abs=1e-4)
    assert factors(schedule="constant", warmup=0.5) == [0.5, 1, 1, 1]
    assert factors(schedule="steps", milestones=(0.25, 0.75)) == approx([1, 0.1, 0.1, 0.01])


def test_accumulation_gives_the_whole_batchs_gradient():
    def gradients(pieces):
        model, batches = build(None, {"train.accumulate": pieces})
        for piece in batches.epoch(0):
            (Objective(model.eval())(piece) * piece.weight).backward()
            if piece.ends_step:
                return [each.grad for each in model.parameters() if each.requires_grad]

    torch.testing.assert_close(gradients(3), gradients(1), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("extra", [{}, {"tuning.random_crop": True, "runtime.precision": "bf16"}])
def test_a_fine_tuned_backbone_is_stored_from_its_first_tuned_block(tmp_path, extra):
    tuning = {"tuning.mode": "full", "tuning.blocks": 2, "runtime.checkpointing": True}
    run = train(tmp_path, "cot", tuning | extra)
    assert {key.split(".")[1] for key in weights(run) if key.startswith("backbone/")} == {"2", "3"}
    again = czsl_core.load_run(tmp_path, device="cpu", precision=extra.get("runtime.precision"))
    assert again.evaluate() == run.metrics


class Unstable(Loss):
    def forward(self, step):
        return {"root": (step.embeddings["object"].sum(1) * 0 - 1).sqrt()}


def test_a_nan_stops_the_run_and_is_named(tmp_path):
    with pytest.raises(UserError, match=r"NaN .* in: 'unstable/root'\."):
        train(tmp_path, loss=Unstable)


def test_out_of_memory_names_the_settings_that_help(tmp_path, monkeypatch):
    monkeypatch.setattr(Objective, "forward", lambda *_: torch.empty(2**55))
    with pytest.raises(UserError, match=r"Out of memory.*train\.accumulate"):
        train(tmp_path)


def test_out_never_overwrites(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "not empty" in refused("run", *small_flags(), "--out", tmp_path)
    czsl("run", *small_flags(), "--epochs", 0, "--out", tmp_path / "run")
    assert "holds a run already" in refused("run", *small_flags(), "--out", tmp_path / "run")


def test_a_refused_run_leaves_no_folder(tmp_path):
    assert "gone" in refused("run", *small_flags(tmp_path / "gone"), "--out", tmp_path / "run")
    assert "CUDA" in refused("run", "--device", "cuda:99", "--out", tmp_path / "run")
    assert not list(tmp_path.iterdir())
