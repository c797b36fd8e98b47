"""A run's name stands for one model and one split."""

import json
import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

import czsl_core
from czsl_core import Augmenter, UserError
from czsl_core.data import demo
from czsl_core.runs.folder import RunFolder
from czsl_core.training.trainer import Trainer
from kit import TINY_PLUGIN, after_first_epoch, czsl, czsl_json, refused, small_flags, table, train

PLUGIN = ["--plugin", TINY_PLUGIN]


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return demo.draw(tmp_path_factory.mktemp("other"), photos=300, size=32, seed=1)


@pytest.fixture
def finished(tmp_path):
    czsl("run", *small_flags(), "--epochs", 1, "--out", tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize("name", ["weights", "words"])
def test_other_tensors_are_refused(finished, name):
    path = finished / f"{name}.safetensors"
    save_file({key: 2 * each for key, each in load_file(path).items()}, path)
    assert f"{name}.safetensors has been changed" in refused("evaluate", finished, *PLUGIN)


def test_edited_metrics_are_told_and_other_line_endings_are_not(finished):
    for path in [*finished.glob("*.json"), finished / "recipe.toml"]:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert "changed" not in czsl("evaluate", finished, *PLUGIN).stderr
    metrics = RunFolder(finished).metrics
    metrics["test"]["closed"]["auc"] += 1
    (finished / "metrics.json").write_text(json.dumps(metrics))
    assert "metrics.json has been changed" in czsl("compare", finished, "--no-flops").stderr


def test_a_finished_run_is_resumed_only_with_its_own_data_and_backbone(finished, other, tmp_path):
    resume = ["run", *PLUGIN, "--resume", "--out", finished]
    assert "data has changed" in refused(*resume, "--data", other)
    assert "weights are not those" in refused(*resume, "--backbone", "small-vit")
    assert "runtime.precision" in refused(*resume, "--precision", "bf16")
    moved = shutil.copytree(table().parent, tmp_path / "moved") / "labels.csv"
    assert czsl_json(*resume, "--data", moved) == RunFolder(finished).metrics


def test_other_photos_keep_their_split_and_the_runs_own_keep_the_runs(other, tmp_path):
    run = train(tmp_path / "run", resplit=True, held_out_pairs=0.3, epochs=0)
    moved = shutil.copytree(table().parent, tmp_path / "moved") / "labels.csv"
    assert run.evaluate(moved) == run.metrics
    for split, worlds in run.evaluate(other).items():
        assert sum(worlds["closed"]["photos"].values()) == other.read_text().count(f",{split}\n")


def test_a_resume_takes_what_the_out_of_memory_message_advises(tmp_path, monkeypatch):
    monkeypatch.setattr("czsl_core.runtime.precision.cpu_has_bf16", lambda: True)
    flags = [*small_flags(), "--epochs", 2, "--precision", "fp32", "--out", tmp_path]
    with after_first_epoch(lambda: torch.empty(2**55)):
        advice = refused("run", *flags)
    changes = ["--set train.accumulate=4", "--set runtime.checkpointing=true", "--precision bf16"]
    assert all(change in advice for change in changes)
    assert "tuning.image_size" in refused("run", *flags, "--resume", "--image-size", 24)
    assert "after epoch 1" in czsl("run", *flags, "--resume", *" ".join(changes).split()).stderr
    assert RunFolder(tmp_path).info["earlier_settings"] == [
        {"until_epoch": 1, "runtime.precision": "fp32", "train.accumulate": 1}
    ]


def test_a_run_killed_within_its_first_epoch_takes_any_change(tmp_path):
    flags = [*small_flags(), "--epochs", 1, "--out", tmp_path]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "_optimizer_step", lambda *_: sys.exit(2))
        refused("run", *flags)
    czsl("run", *flags, "--resume", "--image-size", 24)
    assert RunFolder(tmp_path).info["settings"]["tuning.image_size"] == 24


class Greedy(Augmenter):
    starts_at = 0.9

    def partners(self, labels, progress):
        return torch.arange(len(labels)) if torch.rand(()) < 0.2 else None

    def augment(self, step, partners):
        return [] if partners is None else torch.empty(2**55)


def test_memory_that_a_late_augmenter_needs_runs_out_in_the_first_step(tmp_path, monkeypatch):
    steps, move = [], Trainer._optimizer_step
    monkeypatch.setattr(Trainer, "_optimizer_step", lambda *given: steps.append(move(*given)))
    with pytest.raises(UserError, match="Out of memory"):
        train(tmp_path, None, {"tuning.mode": "full"}, augmenter=Greedy, epochs=5)
    assert len(steps) == 1


def test_that_rehearsal_changes_no_weight(tmp_path, monkeypatch):
    first = train(tmp_path / "a", "cot", {"tuning.mode": "full"})
    monkeypatch.setattr(Trainer, "_rehearse_peak", lambda self: None)
    second = czsl_core.run(first.settings, out=tmp_path / "b")
    weights = [load_file(run.path / "weights.safetensors") for run in (first, second)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
