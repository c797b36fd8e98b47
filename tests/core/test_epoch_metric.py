"""`train.metric`: keeping the epoch, and counting patience, by a metric of one's choice."""

import logging
import math

import pytest

import czsl_core as czsl
import kit
from czsl_core import EpochMetric, Evaluator, UserError
from czsl_core.common.options import flatten
from czsl_core.settings.metric import BUILT_IN_METRICS
from czsl_core.settings.schema import Train
from czsl_core.training.phases import next_phase
from czsl_core.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("own_registry")


class Rank(Evaluator):
    def observe(self, batch):
        true = batch.scores.gather(1, batch.truth[:, None])
        return {"rank": (batch.scores >= true).sum(1)}

    def summarize(self, outcome, rows):
        right = float(outcome.right().double().mean())
        return {"mean": float(rows["rank"].double().mean()), "at_bias": {"right": right}}


def train(out, metric, overrides=None, **flags):
    settings = {"train.metric": metric, "train.keep": "best", **(overrides or {})}
    return kit.train(out, None, settings, **({"epochs": 3, "evaluator": Rank} | flags))


@pytest.mark.parametrize(
    ("setting", "values", "epoch"),
    [
        ("a.b", [1, 3, 3, 2], 2),
        ("-a.b", [2, 3, 1, 1], 3),
        ("-a.b", [None, 5, math.nan], 2),
        ("a.b", [math.nan, -5, None], 2),
        ("a.b", [None, None], 2),
        ("a.b", [], 0),
    ],
)
def test_the_first_best_epoch_wins_and_a_missing_value_is_worst(setting, values, epoch):
    history = [{"val": {"a": {"b": value}}} for value in values]
    assert EpochMetric(setting).best_epoch(history) == epoch


def test_the_sign_decides_which_epoch_is_kept_and_training_is_the_same(tmp_path, caplog):
    caplog.set_level(logging.INFO, "czsl_core")
    lowest = train(tmp_path / "lowest", "-rank.mean")
    ranks = [entry["val"]["rank"]["mean"] for entry in lowest.history]
    assert f"rank.mean {ranks[0]:.4g}*" in caplog.text
    highest = train(tmp_path / "highest", "rank.mean")
    assert min(ranks) < max(ranks)
    for run, rank in ((lowest, min(ranks)), (highest, max(ranks))):
        assert run.job.folder.info["best_epoch"] == ranks.index(rank) + 1
        assert run.metrics["val"]["closed"]["rank"]["mean"] == rank
    default = train(tmp_path / "default", "exact.auc")
    for own, plain in zip(lowest.history, default.history, strict=True):
        assert own["loss"] == plain["loss"]
        assert own["val"] == plain["val"] | {"rank": own["val"]["rank"]}


@pytest.mark.parametrize("name", ["best_unseen", "calibrated.hm", "rank.at_bias.right"])
def test_the_history_has_the_value_that_the_kept_epoch_is_evaluated_to(name, tmp_path):
    run = train(tmp_path, name, epochs=2)
    values = [flatten(entry["val"])[name] for entry in run.history]
    final = flatten(run.metrics["val"]["closed"])
    assert run.job.folder.info["best_epoch"] == values.index(max(values)) + 1
    assert final[name] == max(values)
    assert run.job.metric.merit(run.job.validate()) == max(values)
    assert set(BUILT_IN_METRICS) <= final.keys()


def test_patience_follows_the_metric_and_a_resume_keeps_it(tmp_path):
    # Training lowers the rank, so by this metric the first epoch stays the best.
    settings = {"train.patience": 2, "train.learning_rate": 0.004}
    flags = {"encoder": "cot-experts", "composer": "cot-linear", "epochs": 6}
    whole = train(tmp_path / "whole", "rank.mean", settings, **flags)
    assert len(whole.history) == 3 and whole.job.folder.info["best_epoch"] == 1

    def stop():
        raise KeyboardInterrupt

    with kit.after_first_epoch(stop), pytest.raises(KeyboardInterrupt):
        train(tmp_path / "cut", "rank.mean", settings, **flags)
    with pytest.raises(UserError, match=r"train\.metric was rank\.mean, not auc"):
        czsl.run(out=tmp_path / "cut", resume=True, overrides={"train.metric": "auc"})
    resumed = czsl.run(out=tmp_path / "cut", resume=True)
    assert len(resumed.history) == 3 and resumed.metrics == whole.metrics


def test_a_phase_ends_by_the_metric():
    history = [{"val": {"exact": {"auc": n}, "best_unseen": -n}} for n in (1, 2)]
    settings = {"epochs": 9, "phase_ends": [0.9], "phase_patience": 1}
    assert next_phase(history, Train(**settings)) == 0
    assert next_phase(history, Train(**settings, metric="best_unseen")) == 1
    assert next_phase(history, Train(**settings, metric="-best_unseen")) == 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"train.metric": "best_unsen"}, r"Choose from: auc, .*best_unseen.*rank\.NAME"),
        ({"train.metric": "rank"}, r"rank\.NAME"),
        ({"train.metric": "-hubness.skewness"}, "Add --evaluator hubness"),
        ({"train.metric": "rank.mean", "train.validation_world": "open"}, "in the open world"),
    ],
)
def test_a_metric_that_the_run_cannot_have_is_refused_with_the_settings(overrides, message):
    with pytest.raises(UserError, match=message):
        czsl.resolve(**kit.small(overrides, evaluator=Rank))


def test_a_name_that_the_evaluator_lacks_is_refused_before_any_training(tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "_epoch", lambda *_: pytest.fail("An epoch began."))
    with pytest.raises(UserError, match=r"Choose from: rank\.mean, rank\.at_bias\.right\."):
        train(tmp_path / "run", "rank.median")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("recipe", "metric"),
    [
        ("rapr", "auc"),
        ("rapr-cgqa", "auc"),
        ("rapr-ut-zappos", "best_unseen"),
        ("defa-rapr-ut-zappos", "exact.auc"),
    ],
)
def test_only_raprs_own_recipes_keep_the_epoch_as_its_authors_do(recipe, metric):
    assert czsl.resolve(recipe)["train.metric"] == metric


def test_a_fold_logs_its_epochs_at_debug_level(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "czsl_core")
    job = kit.train(tmp_path, epochs=1).job
    with job.runtime.working():
        job.fork(job.dataset).fit()
    levels = [record.levelno for record in caplog.records if "Epoch 1/1" in record.getMessage()]
    assert levels == [logging.INFO, logging.DEBUG]
