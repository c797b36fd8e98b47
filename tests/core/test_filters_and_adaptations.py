"""The parts that are built beside a trained model."""

import csv
import io

import pytest
import torch

import czsl_core as czsl
import kit
from kit import czsl_json, refused, small_flags, train


class EvenAttributes(czsl.FeasibilityFilter):
    def feasibility(self):
        even = torch.arange(len(self.context.attributes)) % 2 == 0
        return even[:, None].expand(self.context.counts.shape).float()


class Meddler(czsl.Adaptation):
    """Notes each stream's photos, leaves the scores alone, and wrecks the model at the end."""

    streams = ()

    def start(self, candidates):
        Meddler.streams += (seen := [],)

        def adapt(images, scores):
            seen.append(images.direct)
            for weight in self.context.parts["encoder"].parameters():
                weight.zero_()
            return scores

        return adapt


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return train(tmp_path_factory.mktemp("plain"))


def test_a_filter_with_a_fixed_threshold_decides_the_candidates(tmp_path):
    run = train(tmp_path, None, {"evaluation.threshold": 0.5}, filter=EvenAttributes, epochs=0)
    assert run.metrics["test"]["open_feasible"]["threshold"] == 0.5
    [answer] = czsl.load_run(tmp_path).predict(
        kit.table().parent / "images/0000.png", 1000, feasible=True
    )
    unseen = {each.attribute for each in answer.predictions if not each.seen}
    assert unseen and unseen <= set(run.attributes[::2])
    outcome = czsl.RunFolder(tmp_path).outcome("test", "open_feasible")
    odd = ~outcome.seen & (outcome.labels[:, 0] % 2 == 1)
    assert odd.any() and outcome.scores[odd, -1].isneginf().all()


def test_a_finished_run_takes_another_filter(plain):
    first, second = (plain.evaluate(filter=name)["val"] for name in ("nearest-seen", "kg-sp"))
    unfiltered = plain.metrics["val"]["open"]["exact"]
    assert first["open"]["exact"] == second["open"]["exact"] == unfiltered
    assert first["open_feasible"]["threshold"] != second["open_feasible"]["threshold"]
    with pytest.raises(czsl.UserError, match="uses no word vectors"):
        plain.evaluate(filter=EvenAttributes, words="random")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--filter kg-sp --no-feasibility", "parts.filter would have no effect"),
        ("--set evaluation.threshold=0", "evaluation.threshold would have no effect"),
        ("--set train.phase_patience=2", "needs train.phase_ends"),
    ],
)
def test_a_setting_without_effect_is_refused(flags, words):
    assert words in refused("run", *flags.split(), "--dry-run")


def test_an_adaptation_reaches_no_weights_and_no_other_metrics(plain, tmp_path):
    Meddler.streams = ()
    run = train(tmp_path, adaptation=Meddler)
    stored = [(each.path / "weights.safetensors").read_bytes() for each in (plain, run)]
    assert stored[0] == stored[1]
    for split, worlds in plain.metrics.items():
        for world, metrics in worlds.items():
            assert run.metrics[split][world] == metrics
            assert run.metrics[split][f"{world}_adapted"]["exact"] == metrics["exact"]
    assert len(Meddler.streams) == 4


def test_an_adaptation_meets_the_photos_in_the_order_of_its_seed(plain):
    dataset = czsl.RunFolder(plain.path).dataset
    [features] = plain.cached_features(dataset, [torch.from_numpy(dataset.ids("val"))])
    in_order, orders = plain.embed(features).direct, []
    for seed in 0, 0, 1:
        Meddler.streams = ()
        plain.evaluate(adaptation=Meddler, overrides={"adaptation.meddler.seed": seed})
        orders.append(torch.cdist(Meddler.streams[0][0], in_order).argmin(1).tolist())
    assert sorted(orders[0]) == list(range(len(in_order))) != orders[0] == orders[1] != orders[2]


def test_compare_marks_rows_that_adapt_or_know_held_out_pairs(tmp_path):
    flags = [*small_flags()[:-10], "--epochs", 0, "--set", "evaluation.bootstrap=0"]
    czsl_json("run", *flags, "--adaptation", "tomcat", "--out", tmp_path / "adapts")
    czsl_json("run", *flags, "--labels", "graph", "--out", tmp_path / "knows")
    quick = [tmp_path / "adapts", tmp_path / "knows", "--no-flops", "--bootstrap", 0]
    lines = kit.czsl("compare", *quick, "--markdown").stdout.replace("\\", "").splitlines()
    names = [line.split("|")[1].strip() for line in lines if line.startswith("|")][2:5]
    assert {name.rpartition("/")[2] for name in names} == {
        "adapts",
        "adapts (adapts at test time)",
        "knows (knows held-out pairs)",
    }
    sheet = csv.DictReader(io.StringIO(kit.czsl("compare", *quick, "--csv").stdout))
    marks = {(row["uses_held_out_pairs"], row["adaptation"]) for row in sheet}
    assert marks == {("False", "tomcat"), ("True", "")}
