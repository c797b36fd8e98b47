"""What each release stored still opens. Add a folder for a new format; never rewrite an old one.

Each holds a recipe's finished run with its answer for one photo, and the same run stopped after an
epoch. The first also holds the recipe, the drawn photos and the tiny random backbone of them all.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch
from pytest import approx

import czsl_core
from czsl_core import migration
from czsl_core.common.options import flatten
from czsl_core.migration import FORMAT, RETIRED_SETTINGS
from czsl_core.runs.folder import RunFolder
from kit import czsl, czsl_json


@pytest.fixture(params=range(1, FORMAT + 1))
def moved(request, tmp_path, monkeypatch):
    """The flags that say where the backbone is now."""
    stored, own = Path(__file__).parents[1] / "stored", ("finished", "stopped", "answer.json")
    shutil.copytree(stored / "format-1", tmp_path, dirs_exist_ok=True, ignore=lambda *_: own)
    shutil.copytree(stored / f"format-{request.param}", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return ["--backbone", "timm:backbone", "--device", "cpu"]


def test_a_finished_run_gives_its_metrics_and_its_answer(moved):
    stored = flatten(json.loads(Path("finished/metrics.json").read_text()))
    found = flatten(czsl_json("evaluate", "finished", "--data", "photos/labels.csv", *moved))
    for key, value in stored.items():
        assert key.endswith("bins") or found[key] == approx(value, abs=0.01), key
    answer = czsl_json("predict", "finished", "photos/images/0000.png", "--top-k", 3, *moved)[0]
    assert [[p["attribute"], p["object"], p["score"]] for p in answer["predictions"]] == [
        [*pair, approx(score, abs=0.01)]
        for *pair, score in json.loads(Path("answer.json").read_text())
    ]
    assert len(RunFolder(Path("finished")).outcome("test").seen) == 12


def test_a_finished_run_gives_probabilities_or_says_how_to_add_them(moved):
    predict = ["predict", "finished", "photos/images/0000.png", "--top-k", 99, *moved]
    if RunFolder(Path("finished")).info["format"] == 1:
        assert "czsl calibrate finished" in czsl(*predict).stderr
        czsl("calibrate", "finished", "--data", "photos/labels.csv", *moved)
    [answer] = czsl_json(*predict)
    assert sum(each["probability"] for each in answer["predictions"]) == approx(1, abs=1e-5)
    for command in (["refit", "finished"], ["run", "--from", "finished"]):
        czsl(*command, "--data", "photos/labels.csv", *moved, "--out", command[0])
        assert RunFolder(Path(command[0])).has("calibration.safetensors")


def test_a_stopped_run_goes_on(moved):
    said = czsl("run", "--resume", "--out", "stopped", "--data", "photos/labels.csv", *moved).stderr
    assert "after epoch 1" in said
    last = [RunFolder(Path(name)).history[-1] for name in ("stopped", "finished")]
    assert last[0]["epoch"] == 3
    assert last[0]["loss"]["total"] == approx(last[1]["loss"]["total"], rel=0.01)


@pytest.mark.parametrize(
    ("old", "new"),
    [("score = 1.0", "score = 9.0"), ("grid = 2", ""), ('"cosine"\n\n', '"dot"\n\n')],
)
def test_an_edited_recipe_is_told_and_changes_no_answer(moved, old, new):
    predict = ["predict", "finished", "photos/images/0000.png", *moved, "--json"]
    before, recipe = czsl(*predict), Path("finished/recipe.toml")
    recipe.write_text(recipe.read_text().replace(old, new, 1))
    after = czsl(*predict)
    assert after.stdout == before.stdout
    assert "has been changed" in after.stderr and "changed" not in before.stderr


def test_both_recipes_resolve(moved):
    stored = json.loads(Path("finished/run.json").read_text())["settings"]
    if RunFolder("finished").info["format"] < 3:
        stored["data.group_column"] = "auto"  # There, None meant that no column was named.
    stored = {key: value for key, value in stored.items() if key not in RETIRED_SETTINGS}
    assert json.loads(json.dumps(czsl_core.resolve("finished").flat())).items() >= stored.items()
    assert czsl_core.resolve("recipe.toml").flat()["encoder.focus.cell_width"] == 4


def test_a_resumed_run_reads_its_maps_as_it_began_to(moved):
    info = json.loads(Path("stopped/run.json").read_text())
    has_profiles = info["format"] > 3 or info["settings"].get("data.version", 1) > 1
    czsl("run", "--resume", "--out", "stopped", "--data", "photos/labels.csv", *moved)
    stored = RunFolder(Path("stopped"))
    assert stored.rules == czsl_core.StoredRules(min(info["format"], 3), has_profiles)
    found = czsl_json("evaluate", "stopped", "--data", "photos/labels.csv", *moved)
    assert found["test"]["open"]["exact"] == stored.metrics["test"]["open"]["exact"]


def test_a_stopped_run_of_an_earlier_format_goes_on_if_its_table_now_reads_otherwise(moved):
    table = Path("photos/labels.csv")
    table.write_text(table.read_text().replace(",red,", ",red;shiny,"))
    is_earlier = RunFolder(Path("stopped")).info["format"] < FORMAT
    command = ["run", "--resume", "--out", "stopped", "--data", table, *moved]
    assert "The data has changed" in czsl(*command, status=0 if is_earlier else 2).stderr
    assert "shiny" not in RunFolder(Path("stopped")).dataset.attributes
    if is_earlier:  # Also now that the resume has stored it in today's format.
        assert "began with" in czsl(*command).stderr


def test_a_stopped_run_whose_data_is_the_same_gets_no_warning_about_it(moved):
    said = czsl("run", "--resume", "--out", "stopped", "--data", "photos/labels.csv", *moved).stderr
    assert "began with" not in said
    dataset = RunFolder(Path("stopped")).dataset
    assert dataset.root == Path("photos").absolute() and not dataset.is_drawn


@pytest.mark.parametrize("line", ["data.version = 2", "tuning.resize_first = false"])
def test_a_recipe_with_a_retired_setting_opens_and_a_flag_is_refused(line, tmp_path):
    (tmp_path / "old.toml").write_text(f"extends = 'plain'\n{line}\n")
    opened = czsl("run", "--recipe", tmp_path / "old.toml", "--dry-run")
    assert "no longer has" in opened.stderr
    assert opened.stdout == czsl("run", "--recipe", "plain", "--dry-run").stdout
    flag = line.replace(" ", "")
    assert "no longer has" in czsl("run", "--set", flag, "--dry-run", status=2).stderr


def test_each_true_pair_weighs_the_same_in_an_earlier_calibration():
    stored = {"right": torch.ones(6, 3).bool(), "clusters": torch.tensor([0, 0, 0, 0, 1, 2])}
    stored["references"] = torch.eye(3)
    migrated = migration.tensors("recalibration.safetensors", stored)
    assert migrated["spreads"].tolist() == [1, 1, 1]
    assert migrated["weights"].tolist() == [0.5, 0.5, 0.5, 0.5, 2, 2]
    assert migration.tensors("calibration.safetensors", migrated) is migrated
