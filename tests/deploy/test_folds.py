"""Choosing the epoch, the score's weights and the bias from little evidence."""

import csv
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import czsl_core as czsl
import kit
from czsl_core.evaluation.metrics import balanced_bias, best_bias
from czsl_core.training.checkpoint import Checkpoint
from czsl_deploy.folds.cross_validation import _choose_weights, selection_folds
from kit import czsl_json, refused, small_flags, train


class Noise(czsl.Loss):
    added_score_weight = 1.0

    def forward(self, step):
        return {}

    def added_scores(self, images, candidates):
        return (images.attribute[:, :1] * 997 * (1 + torch.arange(len(candidates.pairs)))).sin()


def noisy(out, **flags):
    """Train with a noisy term, and see to it that any folds change its weight."""
    quick = {"tuning.image_size": 32, "train.min_steps": 80}
    with pytest.MonkeyPatch.context() as patch:
        chosen = "czsl_deploy.folds.cross_validation._choose_weights"
        patch.setattr(chosen, lambda folds: _choose_weights(folds) | {"loss/noise": 0.1})
        return train(out, "linear-probe", quick, small_words=False, epochs=4, loss=Noise, **flags)


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    return noisy(tmp_path_factory.mktemp("folds"), folds=3)


def folds_of(count, **changes):
    settings = czsl.resolve(data=kit.table(), folds=count)
    dataset = replace(czsl.load_dataset(settings.config.data), **changes)
    return dataset, selection_folds(dataset, settings)


def test_each_fold_holds_out_other_pairs_and_has_no_test_photo():
    dataset, folds = folds_of(4)
    held_out = []
    for fold in folds:
        assert set(fold.images) == {dataset.images[i] for i in np.flatnonzero(dataset.splits < 2)}
        assert not len(fold.ids("test")) and not len(fold.pairs["test"])
        assert fold.absent_from_training() == ([], [])
        seen = fold.is_seen(fold.pairs["val"])
        assert seen.any() and not seen.all()
        held_out += map(tuple, fold.pairs["val"][~seen])
    assert len(held_out) == len(set(held_out))


def test_a_group_stays_on_one_side_of_each_fold():
    groups = tuple(str(index // 3) for index in range(240))
    for fold in folds_of(2, groups=groups)[1]:
        sides = [{fold.groups[i] for i in fold.ids(split)} for split in ("train", "val")]
        assert all(sides) and sides[0].isdisjoint(sides[1])


def test_the_folds_choose_the_epoch_the_weights_and_the_bias(folded):
    info, folds = czsl.RunFolder(folded.path).info, folded.metrics["folds"]
    means = np.mean([fold["auc_by_epoch"] for fold in folds], 0)
    assert len(folds) == 3 and info["best_epoch"] == len(folded.history) == means.argmax() + 1
    assert info["score_weights"]["loss/noise"] < 1
    for world in ("closed", "open"):
        rows = [*folds, folded.metrics["val"], folded.metrics["test"]]
        assert {row[world]["calibrated"]["bias"] for row in rows} == {info["biases"][world]}
    assert not (folded.path / "folds").exists()


def test_the_folds_choose_the_epoch_by_the_runs_metric(tmp_path):
    run = kit.train(tmp_path, overrides={"train.metric": "-exact.auc"}, folds=2, epochs=3)
    means = np.mean([fold["auc_by_epoch"] for fold in run.metrics["folds"]], 0)
    assert len(run.history) == means.argmin() + 1 != means.argmax() + 1


def test_a_weight_moves_only_where_the_folds_agree():
    def fold(sign):
        def merit(weights):
            steps = {term: math.log(weight, 3) for term, weight in weights.items()}
            return -abs(steps["down"] + 5) - abs(steps["up"] - 1) + (sign + 0.1) * steps["unsure"]

        start = dict.fromkeys(["down", "up", "unsure"], 1.0)
        return SimpleNamespace(merit=merit, model=SimpleNamespace(score_weights=start.copy))

    assert _choose_weights([fold(1), fold(-1)]) == pytest.approx(
        {"down": 1 / 9, "up": 3, "unsure": 1}
    )


def test_a_loaded_run_keeps_what_the_folds_chose(folded):
    again = czsl.load_run(folded.path, plugins=[kit.TinyCnn, Noise]).evaluate()
    assert again == {split: folded.metrics[split] for split in ("val", "test")}


def test_the_final_model_trains_on_the_training_split_as_it_would_without(folded, tmp_path):
    plain = noisy(tmp_path)
    losses = [[epoch["loss"] for epoch in run.history] for run in (folded, plain)]
    assert losses[0] == losses[1][: len(losses[0])]


def test_the_test_split_plays_no_part(folded, tmp_path):
    rows = [row | {"image": kit.table().parent / row["image"]} for row in kit.rows()]
    test = [row for row in rows if row["split"] == "test"][::3]
    with (tmp_path / "labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows([*(row for row in rows if row["split"] != "test"), *test])
    other = noisy(tmp_path / "run", folds=3, data=tmp_path / "labels.csv")
    assert other.metrics["folds"] == folded.metrics["folds"]


def test_a_run_stopped_within_its_folds_resumes_to_the_same_result(tmp_path, monkeypatch):
    flags, write = ["run", *small_flags(), "--epochs", 2, "--folds", 2], Checkpoint.write

    def interrupt(self, path):
        write(self, path)
        if path.parent.name == "2":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "write", interrupt)
        kit.czsl(*flags, "--out", tmp_path / "run", status=1)
    assert "other settings" in refused(*flags, "--resume", "--seed", 1, "--out", tmp_path / "run")
    written = []
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "write", lambda *given: written.append(given[1].parent.name))
        resumed = kit.czsl(*flags, "--resume", "--out", tmp_path / "run")
    assert [name for name in written if name != "run"] == ["2"]  # Only the epoch that was left.
    assert "The folds' exact closed AUC" in resumed.stdout
    whole = czsl_json(*flags, "--out", tmp_path / "whole")
    assert czsl.RunFolder(tmp_path / "run").metrics == whole
    kit.czsl("report", tmp_path / "run", "--plugin", kit.TINY_PLUGIN)
    kit.czsl("compare", tmp_path / "run", tmp_path / "whole")


def test_too_many_folds_are_refused_before_any_work(tmp_path):
    message = refused("run", *small_flags(), "--folds", 20, "--out", tmp_path / "run")
    assert "too few for 20 folds" in message and not (tmp_path / "run").exists()


@pytest.mark.parametrize(("keep", "epoch"), [("auto", 3), ("best", 1)])
def test_a_small_validation_split_keeps_the_last_epoch(keep, epoch, tmp_path, caplog, monkeypatch):
    falling = iter([{"auc": 0, "best_hm": 0, "exact": {"auc": auc}} for auc in (30, 20, 10)])
    monkeypatch.setattr(
        "czsl_core.evaluation.loop.EvaluationLoop.validate", lambda *_: next(falling)
    )
    train(tmp_path, None, {"train.keep": keep}, epochs=3)
    folder = czsl.RunFolder(tmp_path)
    assert "too small to choose from: it has 24 photos of seen pairs" in caplog.text
    assert folder.info["best_epoch"] == epoch
    assert folder.info["biases"]["closed"] == balanced_bias(folder.outcome("val"))


def test_one_large_pair_does_not_decide_the_balanced_bias():
    # Ten seen and ten unseen pairs of 10 photos flip around 0, and one unseen pair of 400 at 3.
    spread, zeros = torch.linspace(-2, 2, 100, dtype=torch.float64), torch.zeros(600).double()
    flips = torch.cat([spread * 2 + 1, spread - 1, zeros[:400] + 3])
    seen, pair = torch.arange(600) < 100, (torch.arange(600) // 10).clamp_max(20)
    lowest = zeros - torch.inf
    scores = torch.stack([lowest.where(seen, flips), (-flips).where(seen, lowest), zeros], 1)
    outcome = czsl.Outcome(pairs=pair[:, None, None].expand(-1, 3, 2), scores=scores, seen=seen)
    assert outcome.right(best_bias(outcome))[seen].float().mean() <= 0.25
    assert outcome.right(balanced_bias(outcome))[seen].float().mean() > 0.5


def test_min_steps_repeats_a_small_dataset_within_each_epoch():
    _, batches = kit.build(None, {"train.min_steps": 25}, epochs=2)
    ids = torch.cat([batch.ids for batch in batches.epoch(0)])
    assert batches.steps == 15 and ids.bincount().tolist() == [3] * len(batches.photos)
