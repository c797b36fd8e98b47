"""Probabilities, accepted answers and familiar photos."""

import csv
import io
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pytest import approx
from scipy.stats import binomtest

import czsl_core
from czsl_core import ScoreBatch
from czsl_core.data import demo
from czsl_core.evaluation.acceptance import choose_threshold
from czsl_core.evaluation.calibration import fit_temperature
from czsl_core.evaluation.familiarity import familiar_limit
from czsl_core.evaluation.sketch import Sketcher, best_answers
from czsl_core.runs.folder import RunFolder, read_calibration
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
    return Sketcher(None).observe(batch), logits.softmax(1), pairs, truth


@pytest.mark.parametrize(("attributes", "objects", "error"), [(7, 9, 1e-5), (60, 50, 0.02)])
def test_a_sketch_gives_the_probabilities_of_all_the_scores(attributes, objects, error):
    sketch, probabilities, pairs, truth = drawn(300, attributes, objects, 0.3, 0.2)
    confidence, right = best_answers(sketch, 0.3, 0.2)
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


def test_a_threshold_keeps_its_promise_and_a_larger_split_accepts_more():
    torch.manual_seed(0)

    def thresholds(photos):
        for confidence in torch.rand(60, photos).sqrt():
            right = torch.rand(photos) < confidence
            yield choose_threshold(confidence, right, torch.arange(photos), 0.8).least

    few, many = (torch.tensor([*thresholds(photos)]).clamp_max(1) for photos in (100, 3000))
    for cuts in (few, many):
        precision = 2 * (1 + cuts + cuts**2) / (3 * (1 + cuts))  # The mean above each cut.
        assert (precision >= 0.8).float().mean() > 0.8
    assert 0.58 < many.mean() < 0.63 < few.mean()


@pytest.mark.parametrize("hits", range(88, 99))
def test_one_cut_is_confirmed_where_wilsons_bound_reaches_the_precision(hits):
    found = choose_threshold(
        torch.full((100,), 0.5), torch.arange(100) < hits, torch.arange(100), 0.9
    )
    assert found.confirmed == (binomtest(hits, 100).proportion_ci(0.8, "wilson").low >= 0.9)
    assert found.least == (0.5 if found.confirmed else math.inf)


def test_photos_that_fail_together_count_as_fewer():
    confidence, right = torch.full((400,), 0.7), torch.arange(400) >= 20
    assert choose_threshold(confidence, right, torch.arange(400), 0.9).confirmed
    assert not choose_threshold(confidence, right, torch.arange(400) // 20, 0.9).confirmed


@pytest.mark.parametrize(
    ("photos", "hits", "least"), [(100, 89, 0.9), (100, 85, math.inf), (21, 21, math.inf)]
)
def test_unconfirmed_an_answer_needs_its_own_probability_and_no_contradiction(photos, hits, least):
    rows = torch.arange(photos)
    found = choose_threshold(torch.full((photos,), 0.95), rows < hits, rows, 0.9)
    assert (found.least, found.confirmed, found.photos, found.right) == (least, False, photos, hits)


def test_the_familiar_limit_allows_for_few_photos():
    assert familiar_limit(torch.arange(999.0)) == 979 and familiar_limit(torch.arange(20.0)) == 19


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("calibration")
    data = demo.draw(place / "data", photos=900, size=32)
    flags = ["--recipe", "linear-probe", "--image-size", 32, "--device", "cpu"]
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
    assert metrics["attribute"]["accept"]["80"]["accepted"] > 50
    assert RunFolder(folder).metrics["val"]["open"]["calibration"]["pair"]["ece"] < 12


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


def test_with_other_candidates_an_answer_needs_its_own_probability(folder, photos):
    run = czsl_core.load_run(folder, plugins=[TINY_PLUGIN])
    for keywords, always in (({}, False), ({"bias": 0.0}, True)):
        taken = [a for a in run.predict(photos, 1, accept=0.6, **keywords) if a.accepted.attribute]
        assert taken and all(a.attribute.probability >= 0.6 for a in taken) == always


def test_what_cannot_be_promised_is_said(folder, photos):
    command = ["predict", folder, next(iter(photos)), *PLUGIN, "--accept"]
    done = czsl(*command, 0.999)
    assert "too small to promise 99.9%" in done.stderr and "accepted: nothing" in done.stdout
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
    counts = [len(read_calibration(RunFolder(each), "cpu").right) for each in (plain, folded)]
    folds = RunFolder(folded).metrics["folds"]
    assert counts[0] == len(RunFolder(plain).dataset.ids("val"))
    assert counts[1] == sum(sum(fold["open"]["photos"].values()) for fold in folds) > counts[0]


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
    assert not RunFolder(Path(tmp_path)).calibrated
    czsl("calibrate", tmp_path, *PLUGIN)
    assert RunFolder(Path(tmp_path)).calibrated
