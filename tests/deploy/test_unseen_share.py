"""The bias for the user's own share of unseen pairs, and the folds that give its evidence."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from pytest import approx

import czsl_core as czsl
import czsl_deploy
import kit
import shop
from czsl_core import Outcome, RunFolder
from czsl_core.evaluation.loop import EvaluationLoop
from czsl_core.evaluation.metrics import balanced_bias, best_bias
from czsl_core.testing.tiny import TinyCnn
from czsl_deploy.bias.accuracy import accuracy_bias, unseen_shares
from czsl_deploy.folds import calibration_folds

QUICK = {"train.learning_rate": 0.02}


def outcome_of(seen_flips, unseen_flips):
    """A seen photo is right below its flip, and an unseen one above."""
    flips = torch.cat([seen_flips, unseen_flips]).double()
    seen, lowest = torch.arange(len(flips)) < len(seen_flips), torch.full_like(flips, -torch.inf)
    scores = [lowest.where(seen, flips), (-flips).where(seen, lowest), torch.zeros_like(flips)]
    pairs = torch.zeros(len(flips), 3, 2, dtype=torch.long)
    return Outcome(pairs=pairs, scores=torch.stack(scores, 1), seen=seen)


def normal(count, mean):
    return mean + torch.distributions.Normal(0, 1).icdf((torch.arange(count) + 0.5) / count)


@pytest.mark.parametrize("share", [0.02, 0.2, 0.5, 0.9])
def test_with_many_photos_the_bias_is_that_of_bayes_rule(share):
    outcome = outcome_of(normal(100_000, 3), normal(100_000, 1))
    assert accuracy_bias(outcome, share) == approx(2 + np.log(share / (1 - share)) / 2, abs=0.15)


def test_the_bias_stays_at_zero_until_the_photos_show_a_gain():
    few, many = (outcome_of(normal(count, 2), normal(count, 0)) for count in (20, 2000))
    assert accuracy_bias(few, 0.3) == 0 < accuracy_bias(many, 0.3)


def test_a_bias_that_the_scores_have_already_is_counted():
    plain, shifted = (outcome_of(normal(500, 3 - b), normal(500, 1 - b)) for b in (0, 0.75))
    assert accuracy_bias(shifted, 0.3, included=0.75) == approx(accuracy_bias(plain, 0.3), abs=1e-5)


def test_the_share_counts_held_out_pairs_and_pairs_of_one_product_in_each_column():
    labels = np.array([[0, 0]] * 4 + [[0, 1]] * 2 + [[1, 0]] * 3 + [[1, 1]] + [[2, 0]] * 5)
    names = tuple(map(str, range(15)))
    dataset = czsl.Dataset(
        root=None,
        attributes=("red", "blue", "men"),
        objects=("hat", "bag"),
        images=names,
        digests=names,
        labels=labels,
        splits=np.zeros(15, int),
        pairs={"train": np.array([[0, 0], [0, 1], [1, 1], [2, 0]])},
        columns=("colour", "gender"),
        attribute_columns=(0, 0, 1),
    )
    assert unseen_shares(dataset) == approx([(3 + 1) / 10, 0])
    views = ("",) * 4 + ("one product",) * 2 + ("",) * 9
    assert unseen_shares(replace(dataset, groups=views)) == approx([(3 + 1 + 2) / 10, 0])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """The kit's photos with no split, and with a second attribute column."""
    rows = [
        row | {"image": kit.table().parent / row["image"], "size": "ab"[n % 2]}
        for n, row in enumerate(kit.rows())
    ]
    rows = [{key: cell for key, cell in row.items() if key != "split"} for row in rows]
    return shop.write(tmp_path_factory.mktemp("drawn") / "labels.csv", rows)


@pytest.fixture(scope="module")
def run(table):
    return kit.train(table.parent / "run", "cot", QUICK, data=table, epochs=4)


def test_a_drawn_split_gets_the_bias_for_its_own_share(run):
    folder, dataset = run.job.folder, run.job.dataset
    [share] = folder.read("unseen_shares.json")
    assert share == approx(1 - dataset.is_seen(dataset.labels).mean(), abs=0.02)
    again = czsl.load_run(run.path, plugins=[TinyCnn]).evaluate(feasibility=True)
    for world in ("closed", "open"):
        outcome = folder.outcome("val", world)
        assert outcome.bias == accuracy_bias(outcome, share) < balanced_bias(outcome)
        assert again["test"][world] == run.metrics["test"][world]
    assert again["val"]["open_feasible"]["calibrated"]["bias"] < balanced_bias(outcome)


@pytest.mark.parametrize(
    ("overrides", "rule"),
    [
        ({"evaluation.bias": "best-hm"}, best_bias),
        ({"evaluation.bias": "balanced"}, balanced_bias),
        ({"evaluation.unseen_share": 0.9}, lambda outcome: accuracy_bias(outcome, 0.9)),
    ],
)
def test_a_rule_that_is_asked_for_is_followed(overrides, rule, run, tmp_path):
    expected = rule(run.job.folder.outcome("val"))
    assert run.evaluate(overrides=overrides)["val"]["closed"]["calibrated"]["bias"] == expected
    other = czsl.run(start_from=run.path, epochs=0, overrides=overrides, out=tmp_path)
    assert other.job.folder.info["biases"]["closed"] == expected


def test_a_given_split_keeps_its_rule_until_a_refit_has_seen_all_its_pairs(tmp_path):
    given = kit.train(tmp_path / "given", "cot", QUICK, epochs=8)
    following = czsl.run(start_from=given.path, epochs=0, out=tmp_path / "from")
    outcome = given.job.folder.outcome("val", "open")
    assert outcome.bias == balanced_bias(outcome) == following.job.folder.info["biases"]["open"]
    refit = czsl.refit(given.path, tmp_path / "refit").job.folder
    [share] = unseen_shares(refit.dataset)
    assert share < 0.02
    assert refit.info["biases"]["open"] == accuracy_bias(outcome, share) < outcome.bias


def test_a_refit_chooses_each_columns_bias_whatever_its_source_had(table, tmp_path):
    flags = {"data": table, "attribute_columns": ["attribute", "size"], "epochs": 4}
    biases = []
    for share in (0, 1):
        source = kit.train(
            tmp_path / f"{share}", "cot", QUICK | {"evaluation.unseen_share": share}, **flags
        )
        overrides = {"train.refit_of": source.path, "evaluation.unseen_share": 0.8}
        refit = czsl.run(source.path, overrides=overrides, out=tmp_path / f"refit-{share}")
        biases.append([RunFolder(each.path).info["biases"] for each in (source, refit)])
    assert biases[0][0] != biases[1][0] and biases[0][1] == approx(biases[1][1], abs=1e-6)


@pytest.mark.parametrize("epochs", [0, 1])
def test_after_a_short_update_the_folds_train_as_long_as_the_first_run(
    epochs, run, tmp_path, monkeypatch
):
    trained, fit = [], calibration_folds.fit_fold

    def watched(fold, *arguments, **options):
        fit(fold, *arguments, **options)
        trained.append(len(fold.checkpoint.history))

    monkeypatch.setattr(calibration_folds, "fit_fold", watched)
    between = czsl.run(start_from=run.path, epochs=0, out=tmp_path / "between")
    folds = {"train.calibration_folds": 2}
    short = czsl.run(start_from=between.path, epochs=epochs, overrides=folds, out=tmp_path / "run")
    assert trained == [4, 4] and len(short.history) == epochs
    assert len(czsl_deploy.held_out_answers(short)["right"]) > 2 * len(run.job.dataset.ids("val"))


@pytest.mark.parametrize("setting", ["train.calibration_folds", "train.folds"])
def test_a_fold_scores_the_open_world_once_and_leaves_a_shared_backbone_alone(
    setting, tmp_path, monkeypatch
):
    scored, moved, observe, cpu = [], [], EvaluationLoop._observe, torch.nn.Module.cpu

    def watched(loop, split, worlds, *others):
        if "open" in worlds and not len(loop.dataset.ids("test")):
            scored.append(loop.model)
        return observe(loop, split, worlds, *others)

    monkeypatch.setattr(EvaluationLoop, "_observe", watched)
    monkeypatch.setattr(torch.nn.Module, "cpu", lambda m: moved.extend(m.modules()) or cpu(m))
    finished = kit.train(tmp_path, None, {setting: 2}, epochs=1)
    assert len(scored) == len(set(scored)) == 2
    assert finished.job.model.extractor.backbone not in moved
    assert all((fold.labels in moved) == (setting == "train.folds") for fold in scored)


def test_a_run_that_stored_no_share_is_evaluated_by_the_rule_that_it_had(run, tmp_path):
    folder = RunFolder(shutil.copytree(run.path, tmp_path / "run"))
    (folder.path / "unseen_shares.json").unlink()
    del folder.info["checksums"]["unseen_shares.json"]
    folder.write("run.json", folder.info)
    metrics = czsl.load_run(folder.path, plugins=[TinyCnn]).evaluate()
    assert metrics["val"]["closed"]["calibrated"]["bias"] == balanced_bias(folder.outcome("val"))
