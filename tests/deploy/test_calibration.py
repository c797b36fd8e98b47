"""Probabilities, accepted answers and familiar photos."""

import csv
import io
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pytest import approx

import czsl_core
import czsl_deploy
from czsl_core import Outcome, ScoreBatch, Vocabulary
from czsl_core.data import demo
from czsl_core.runs.folder import RunFolder
from czsl_core.training.checkpoint import Checkpoint
from czsl_deploy.calibration.calibration import fit_calibration
from czsl_deploy.calibration.judging import judge
from czsl_deploy.calibration.sketch import ScoreSketch, Sketch
from czsl_deploy.calibration.storage import read_calibration
from czsl_deploy.calibration.temperature import fit_temperature
from czsl_deploy.calibration.weighting import weighted
from czsl_deploy.folds.calibration_folds import cautious_bias
from kit import TINY_PLUGIN, czsl, czsl_json, refused, small_flags, train

PLUGIN = ["--plugin", TINY_PLUGIN]
TARGETS = ("pair", "attribute", "object")


def drawn(photos, attributes, objects, temperature, bias):
    """Scores, and true pairs that are drawn from their softmax. Half of the pairs are seen."""
    torch.manual_seed(0)
    pairs = torch.cartesian_prod(torch.arange(attributes), torch.arange(objects))
    pairs = pairs[torch.randperm(len(pairs))]
    seen = torch.arange(len(pairs)) < len(pairs) // 2
    logits = sum(
        4 * torch.randn(photos, n)[:, ids]
        for n, ids in zip((attributes, objects), pairs.T, strict=True)
    )
    truth = torch.multinomial(logits.softmax(1), 1)[:, 0]
    scores = temperature * logits - bias * ~seen
    batch = ScoreBatch(scores=scores, truth=truth, pairs=pairs, seen=seen, embeddings=None)
    rows = torch.arange(photos)
    sketch = Sketch(**ScoreSketch(None).observe(batch), column=0 * rows, group=rows)
    return sketch, logits.softmax(1), pairs, truth


@pytest.mark.parametrize(("attributes", "objects", "error"), [(7, 9, 1e-5), (60, 50, 0.02)])
def test_a_sketch_gives_the_probabilities_of_all_the_scores(attributes, objects, error):
    sketch, probabilities, pairs, truth = drawn(300, attributes, objects, 0.3, 0.2)
    vocabulary = Vocabulary(("a",) * attributes, ("o",) * objects, ("",), np.zeros(attributes, int))
    answers = judge(sketch, sketch.probabilities([0.3], [0.2]), vocabulary).answers.arrays()
    confidence, right = torch.tensor(answers["confidence"]), torch.tensor(answers["right"])
    totals = [probabilities, *(probabilities @ torch.eye(int(i.max()) + 1)[i] for i in pairs.T)]
    expected = torch.stack([each.amax(1) for each in totals], 1)
    assert (confidence - expected).abs().mean() < error / 10
    assert (confidence - expected).abs().quantile(0.99) < error
    assert right[:, 0].equal(probabilities.argmax(1) == truth)
    assert (right[:, 2] == (totals[2].argmax(1) == pairs[truth, 1])).float().mean() > 0.99


@pytest.mark.parametrize("temperature", [0.004, 0.3, 50])
def test_the_temperature_that_drew_the_labels_is_found(temperature):
    sketch, *_ = drawn(1200, 30, 20, temperature, temperature)
    assert fit_temperature(sketch, temperature) == approx(temperature, rel=0.15)


def test_unseen_pairs_weigh_the_same_and_together_as_in_the_validation_split():
    sketch, *_ = drawn(600, 7, 9, 0.3, 0)
    validation = sketch[
        torch.cat([sketch.seen.nonzero()[:20, 0], (~sketch.seen).nonzero()[:80, 0]])
    ]
    vocabulary = Vocabulary(("a",) * 7, ("o",) * 9, ("",), np.zeros(7, int))
    fold = replace(sketch, group=sketch.group + 600)
    weight = fit_calibration([validation, fold], None, vocabulary, {"open": 0}).held_out.weight
    unseen = ~torch.cat([validation.seen, fold.seen]).numpy()
    assert unseen.mean() < 0.7
    assert (weight.sum(), weight[unseen].sum()) == approx((700, 560))
    true_pairs = torch.cat([validation.truths, fold.truths])[unseen, 0]
    pair_of = true_pairs.unique(dim=0, return_inverse=True)[1]
    by_pair = np.bincount(pair_of, weight[unseen])
    assert by_pair == approx(by_pair.mean(), rel=1e-4) and len(pair_of.bincount().unique()) > 1


def test_a_groups_photos_weigh_as_one():
    sketch, *_ = drawn(600, 7, 9, 0.3, 0)
    grouped = replace(sketch, group=sketch.group // 3)
    vocabulary = Vocabulary(("a",) * 7, ("o",) * 9, ("",), np.zeros(7, int))
    answers = judge(grouped, grouped.probabilities([0.3], [0]), vocabulary).answers
    assert weighted(answers, grouped, grouped).weight.sum() == approx(200)


def test_a_refit_weighs_unseen_pairs_by_the_share_that_is_left(folder, tmp_path):
    refit = czsl_core.refit(folder, tmp_path, plugins=[TINY_PLUGIN])
    before, after = (read_calibration(RunFolder(e), "cpu").held_out for e in (folder, tmp_path))
    [share] = refit.job.folder.read("unseen_shares.json")
    assert np.average(~after.seen, weights=after.weight) == approx(share, abs=1e-6)
    assert after.is_inherited and not before.is_inherited
    assert np.average(~before.seen, weights=before.weight) == approx(0.5) and share < 0.05


def test_the_cautious_bias_is_the_lowest_that_is_nearly_the_best():
    """At a bias b from 0 to 1, unseen accuracy is b, and seen accuracy 1 - b."""
    seen, margins = torch.arange(2000) < 1000, torch.linspace(0, 1, 1000).repeat(2)
    scores = torch.stack([margins.where(~seen, -9), (-margins).where(seen, -9), 0 * margins], 1)
    outcome = Outcome(pairs=torch.zeros(2000, 3, 2).long(), scores=scores.double(), seen=seen)
    assert cautious_bias(outcome) == approx(0.5 - 0.02**0.5 / 2, abs=0.005)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("calibration")
    data = demo.draw(place / "data", photos=900, size=32)
    flags = ["--recipe", "linear-probe", "--image-size", 32, "--device", "cpu"]
    flags += ["--set", "train.min_steps=120"]
    czsl("run", "--data", data, *PLUGIN, "--backbone", "small-cnn", *flags, "--out", place / "run")
    return place / "run"


@pytest.fixture(scope="module")
def photos(folder):
    """The test photos' paths and true pairs."""
    dataset = RunFolder(folder).dataset
    labels = [(dataset.attributes[a], dataset.objects[o]) for a, o in dataset.labels]
    return {dataset.path(row): labels[row] for row in dataset.ids("test")}


def test_an_answers_probabilities_add_up(folder, photos):
    for answer in czsl_json("predict", folder, *list(photos)[::30], "--top-k", 99, *PLUGIN):
        pairs = answer["predictions"]
        chances = [each["probability"] for each in pairs]
        assert sum(chances) == approx(1, abs=1e-5) and chances == sorted(chances, reverse=True)
        for side in TARGETS[1:]:
            totals = {
                p[side]: sum(q["probability"] for q in pairs if q[side] == p[side]) for p in pairs
            }
            name = max(totals, key=totals.get)
            assert answer[side] == {"name": name, "probability": approx(totals[name], abs=1e-5)}
        assert "accepted" not in answer


def test_the_metrics_are_those_of_predicts_answers(folder, photos):
    answers = czsl_json("predict", folder, *photos, "--accept", 0.8, "--top-k", 1, *PLUGIN)
    metrics = czsl_json("evaluate", folder, *PLUGIN)["test"]["open"]["calibration"]
    assert metrics == RunFolder(folder).metrics["test"]["open"]["calibration"]
    assert metrics["familiar"] == approx(100 * np.mean([a["familiar"] for a in answers]), abs=0.01)
    for place, target in enumerate(TARGETS):
        best = [a["predictions"][0] if target == "pair" else a[target] for a in answers]
        said = np.array([each["probability"] for each in best])
        names = [each.get("name") or (each["attribute"], each["object"]) for each in best]
        right = np.array([n == (t, *t)[place] for n, t in zip(names, photos.values(), strict=True)])
        taken, bins = (
            np.array([a["accepted"][target] for a in answers]),
            (said * 10).astype(int).clip(0, 9),
        )
        ece = sum(abs((said - right)[bins == each].sum()) for each in range(10)) / len(said)
        assert metrics[target]["ece"] == approx(100 * ece, abs=0.05)
        assert metrics[target]["accept"]["80"] == {
            "accepted": approx(100 * taken.mean(), abs=0.01),
            "right": approx(100 * right[taken].mean(), abs=0.01) if taken.any() else None,
        }
    assert metrics["attribute"]["accept"]["80"]["accepted"] > 15
    assert metrics["attribute"]["accept"]["80"]["right"] >= 80
    assert RunFolder(folder).metrics["val"]["open"]["calibration"]["pair"]["ece"] < 12


def test_predict_a_table_the_metrics_and_the_export_accept_the_same(folder, photos, tmp_path):
    answers = czsl_json("predict", folder, *photos, "--accept", 0.8, *PLUGIN)
    (tmp_path / "table.csv").write_text("\n".join(["image", *map(str, photos)]))
    rows = czsl_json("predict", folder, tmp_path / "table.csv", "--accept", 0.8, *PLUGIN)
    metrics = RunFolder(folder).metrics["test"]["open"]["calibration"]
    czsl("export", folder, "--out", tmp_path / "model", *PLUGIN)
    program = runpy.run_path(str(tmp_path / "model/predict.py"))["Model"](tmp_path / "model", 0.8)
    assert [program(photo)["accepted"] for photo in photos] == [a["accepted"] for a in answers]
    for kind in ("attribute", "object"):
        accepted = [answer["accepted"][kind] for answer in answers]
        assert [row[f"{kind} accepted"] for row in rows] == accepted
        assert metrics[kind]["accept"]["80"]["accepted"] == approx(
            100 * np.mean(accepted), abs=0.01
        )
    assert {answer["accepted"]["attribute"] for answer in answers} == {True, False}


def test_a_run_prints_one_line_for_each_fold_and_one_on_acceptance(tmp_path):
    flags = ["--epochs", 2, "--set", "train.calibration_folds=2", "--out", tmp_path]
    done = czsl("run", *small_flags(), *flags)
    assert done.stderr.count("Epoch 1/2") == 1 and done.stderr.count("Calibration fold") == 2
    assert done.stdout.count("--accept 0.9") == 1 and "ECE" not in done.stdout
    assert "ECE" in czsl("evaluate", tmp_path, *PLUGIN).stdout


def test_an_unfamiliar_photo_is_never_accepted(folder, tmp_path):
    stripes = np.indices((32, 32)).sum(0) % 2 * 255
    Image.fromarray(stripes.astype(np.uint8)).save(photo := tmp_path / "stripes.png")
    command = ["predict", folder, photo, "--accept", 0.05, *PLUGIN]
    [answer] = czsl_json(*command)
    assert answer["familiar"] is False and answer["accepted"] == dict.fromkeys(TARGETS, False)
    assert "unlike the training" in czsl(*command).stdout
    row = next(csv.DictReader(io.StringIO(czsl(*command, "--csv").stdout)))
    assert (row["familiar"], row["object accepted"]) == ("False", "False")
    assert float(row["likeliest object probability"]) == approx(
        answer["object"]["probability"], abs=1e-6
    )


def test_a_table_is_told_nothing_about_pairs_which_it_has_no_column_for(folder, photos, tmp_path):
    (tmp_path / "table.csv").write_text(f"image\n{next(iter(photos))}\n")
    said = czsl("predict", folder, tmp_path / "table.csv", "--accept", 0.999, *PLUGIN).stderr
    assert "No attribute or object is accepted" in said


def test_what_cannot_be_promised_is_said(folder, photos):
    command = ["predict", folder, next(iter(photos)), *PLUGIN, "--accept"]
    done = czsl(*command, 0.999)
    assert "do not show 99.9%" in done.stderr and "accepted: nothing" in done.stdout
    assert all("such as 0.9" in refused(*command, share) for share in (90, 1, 0, "nan"))


def test_a_run_without_probabilities_says_how_to_get_the_same_ones(folder, photos, tmp_path):
    run = shutil.copytree(folder, tmp_path / "run")
    (run / "calibration.safetensors").unlink()
    command = ["predict", run, next(iter(photos)), *PLUGIN]
    assert "calibration.safetensors" in refused(*command)
    info = (run / "run.json").read_text()
    (run / "run.json").write_text(info.replace('"calibration.safetensors"', '"other"'))
    done = czsl(*command, "--json")
    assert f"czsl calibrate {run}" in done.stderr and "probability" not in done.stdout
    assert "czsl calibrate" in refused(*command, "--accept", 0.9)
    czsl("calibrate", run, *PLUGIN)
    assert czsl_json(*command) == czsl_json("predict", folder, *command[2:])


def test_folds_calibrate_on_all_their_photos(tmp_path):
    plain, folded = (train(tmp_path / str(folds), folds=folds).path for folds in (None, 3))
    counts = [len(read_calibration(RunFolder(e), "cpu").held_out.weight) for e in (plain, folded)]
    folds = RunFolder(folded).metrics["folds"]
    assert counts[0] == len(RunFolder(plain).dataset.ids("val"))
    assert counts[1] == counts[0] + sum(sum(fold["open"]["photos"].values()) for fold in folds)


def test_calibration_folds_move_the_bias_and_the_thresholds_and_nothing_else(tmp_path, monkeypatch):
    plain = train(tmp_path / "plain")
    whole = train(tmp_path / "whole", None, {"train.calibration_folds": 2})
    assert plain.metrics["test"]["closed"]["exact"] == whole.metrics["test"]["closed"]["exact"]
    assert RunFolder(plain.path).info["biases"] != RunFolder(whole.path).info["biases"]
    assert whole.evaluate() == whole.metrics
    plain.calibrate(folds=2)
    counts = [len(czsl_deploy.held_out_answers(each)["right"]) for each in (plain, whole)]
    assert counts[0] == counts[1] > 2 * len(plain.job.dataset.ids("val"))

    def stop(self, path, real=Checkpoint.write):
        real(self, path)
        if "calibration-2" in path.name:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "write", stop)
        train(tmp_path / "stopped", None, {"train.calibration_folds": 2})
    assert czsl_core.run(out=tmp_path / "stopped", resume=True).metrics == whole.metrics


def test_without_the_open_world_a_run_is_not_calibrated(tmp_path):
    czsl(
        "run",
        *small_flags(),
        "--epochs",
        1,
        "--set",
        "evaluation.open_world=false",
        "--out",
        tmp_path,
    )
    assert not RunFolder(Path(tmp_path)).has("calibration.safetensors")
    czsl("calibrate", tmp_path, *PLUGIN)
    assert RunFolder(Path(tmp_path)).has("calibration.safetensors")
