"""Training on photos with only an attribute or only an object, and what follows such a run."""

import json
import logging
import math
import shutil
import sys
from pathlib import Path

import pytest
import torch
from pytest import approx

import czsl_core
import kit
from czsl_core import Embeddings, Loss, PartialSamples, RunFolder, UserError
from czsl_core.runs.shared_pass import fill_cache
from czsl_core.testing.devices import PRETEND, PretendDevice
from czsl_core.training.objective import Objective
from czsl_data import audit_labels
from czsl_tools import compare_on_data
from partly_labelled import partial_rows, row_of, trained, whole_rows
from shop import other_views, read, saved_again, splits, write

QUICK = {"train.calibration_folds": 0, "train.min_steps": 0}
FOUR = {"p0", "p1", "p2", "p3"}
SIX = FOUR | {"p4", "p5"}


def shop_table(folder):
    """Write the table with relative paths, so that its folder can move."""
    rows = whole_rows(folder) + partial_rows(folder)
    rows = [row | {"image": Path(row["image"]).relative_to(folder).as_posix()} for row in rows]
    return write(folder / "labels.csv", rows)


def absolute_rows(table):
    return [row | {"image": str(table.parent / row["image"])} for row in read(table)]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return shop_table(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def run(table, tmp_path_factory):
    return kit.train(tmp_path_factory.mktemp("runs") / "run", "plain", QUICK, data=table)


def dataset_of(run):
    return RunFolder(run.path).dataset


def literal_loss(logits, label, excluded, classes):
    """-log of the summed probability of the `classes` that fit, each an (attribute, object)."""
    competing = [at for at, (a, _) in enumerate(classes) if a is None or not excluded[a]]
    fitting = [at for at in competing if label[0] == classes[at][0] or label[1] == classes[at][1]]
    if not fitting:
        return 0
    exponentials = logits.exp().tolist()
    total = sum(exponentials[at] for at in competing)
    return -math.log(sum(exponentials[at] for at in fitting) / total)


@pytest.mark.parametrize("path", ["attribute", "object", "direct"])
def test_the_loss_is_the_marginal_likelihood_within_a_column(path):
    # Attributes 0 to 2 are one column, and 3 and 4 another. Attribute 2 has no seen pair.
    seen = [(0, 0), (0, 1), (1, 1), (1, 2), (3, 0), (4, 0), (4, 1)]
    labels = [(0, -1), (0, -1), (2, -1), (4, -1), (-1, 1), (-1, 1), (-1, 2)]
    first, second = [0, 0, 0, 1, 1], [1, 1, 1, 0, 0]
    excluded = [first, [0, 1, 0, 1, 1], first, second, first, second, second]
    classes = {
        "attribute": [(attribute, None) for attribute in range(5)],
        "object": [(None, object_) for object_ in range(3)],
        "direct": seen,
    }[path]
    samples = PartialSamples(
        embeddings=Embeddings(),
        labels=torch.tensor(labels),
        excluded_attributes=torch.tensor(excluded).bool(),
        seen_pairs=torch.tensor(seen),
    )
    logits = torch.randn(len(labels), len(classes), requires_grad=True)
    losses = samples.cross_entropy(path, logits)
    expected = [literal_loss(*each, classes) for each in zip(logits, labels, excluded, strict=True)]
    assert losses.tolist() == approx(expected, abs=1e-5)
    losses.sum().backward()
    assert (logits.grad.abs().sum(1) > 1e-6).tolist() == [each > 0 for each in expected]


def test_each_photo_comes_once_a_pass_with_its_own_labels(table, tmp_path):
    rows = [
        row | {"size": "big" if row["colour"] == "blue" else ""} for row in absolute_rows(table)
    ]
    rows.append(row_of(tmp_path, 7, "blue", "bag", "colour", size="") | {"colour": "blue; gold"})
    data = write(tmp_path / "t.csv", rows)
    overrides = QUICK | {"train.batch_size": 8}
    model, batches = kit.build("plain", overrides, data=data, attribute_columns=["colour", "size"])
    attributes = model.context.attributes
    stored = batches.main.files.dataset
    found = []
    for batch in batches.epoch(0):
        assert len(batch.inputs.tensors["pooled"]) <= 8 and batch.labels.min() >= 0
        if batch.partial is None:
            continue
        for at, (attribute, object_) in enumerate(batch.partial.labels.tolist()):
            features = batch.inputs.tensors["pooled"][batch.partial.photos[at]]
            cached = batches.main.read(batches.partial.rows)["pooled"].float()
            row = batches.partial.rows[(cached == features).all(1)].item()
            label = attributes[attribute] if attribute >= 0 else model.context.objects[object_]
            competing = (~batch.partial.excluded_attributes[at]).nonzero()[:, 0]
            found.append(
                (Path(stored.images[row]).stem, label, *(attributes[a] for a in competing))
            )
    colours = "blue", "gold", "green", "red"
    assert sorted(found) == [
        ("p0", "big", "big"),
        ("p0", "blue", *colours),
        ("p1", "gold", *colours),
        ("p2", "shoe", "big"),
        ("p2", "shoe", *colours),
        ("p3", "coat", "big"),
        ("p3", "coat", *colours),
        ("p7", "blue", "blue", "green", "red"),
        ("p7", "gold", "gold", "green", "red"),
    ]


def step_gradient(table, accumulate=1, processes=1):
    """The gradient of the one step of an epoch, averaged over processes as in training."""
    overrides = QUICK | {"train.batch_size": 64, "train.accumulate": accumulate}
    model, batches = kit.build("plain", overrides, data=table)
    objective = Objective(model.eval())
    batches.runtime.processes = processes
    for rank in range(processes):
        batches.runtime.rank = rank
        for batch in batches.epoch(0):
            (objective(batch) * batch.weight / processes).backward()
    return torch.cat([each.grad.flatten() for each in model.parameters() if each.grad is not None])


def test_a_steps_gradient_is_the_same_however_it_is_divided(table, tmp_path):
    whole = step_gradient(table)
    assert torch.allclose(step_gradient(table, accumulate=5), whole, atol=1e-4)
    assert torch.allclose(step_gradient(table, accumulate=2, processes=2), whole, atol=1e-4)
    without = write(tmp_path / "t.csv", absolute_rows(table)[:-6])
    assert not torch.allclose(step_gradient(without), whole, atol=1e-2)


@pytest.mark.parametrize(
    ("recipe", "terms"),
    [
        ("best", {"cross-entropy/composed", "joint-softmax", "probes/linear", "probes/mlp"}),
        ("default", {"joint-softmax", "probes/linear", "probes/mlp"}),
        ("linear-probe", {"cross-entropy/attribute", "cross-entropy/object"}),
        ("kg-sp", {"cross-entropy/attribute", "cross-entropy/object"}),
    ],
)
def test_a_recipe_learns_from_them(recipe, terms, table):
    has_own_labels = recipe in ("linear-probe", "kg-sp")
    flags = {"small_words": False} if has_own_labels else {}
    flags |= {"words": "random"} if recipe == "kg-sp" else {}
    model, batches = kit.build(recipe, QUICK | {"train.batch_size": 64}, data=table, **flags)
    found = Objective(model).loss_terms(next(batches.epoch(0)))
    partial = {term.name: term for term in found if term.name.startswith("partial/")}
    assert partial.keys() >= {f"partial/{term}" for term in terms}
    for term in partial.values():
        assert term.weight == approx(4 / 42)
        weights = [each for each in model.parameters() if each.requires_grad]
        gradients = torch.autograd.grad(term.value, weights, retain_graph=True, allow_unused=True)
        assert any(each is not None and each.abs().max() > 0 for each in gradients)


class WholePairsOnly(Loss):
    reads = ("attribute",)

    def forward(self, step):
        return {
            "own": torch.nn.functional.cross_entropy(step.logits("attribute"), step.labels[:, 0])
        }


@pytest.mark.usefixtures("own_registry")
def test_a_run_whose_losses_need_pairs_is_the_same_without_them(table, tmp_path, caplog):
    without = write(tmp_path / "t.csv", absolute_rows(table)[:-6])
    overrides = QUICK | {"loss.cross-entropy.weight": 0}
    weights = [
        RunFolder(
            kit.train(out, "plain", overrides, data=data, loss=[WholePairsOnly]).path
        ).weights()
        for out, data in ((tmp_path / "with", table), (tmp_path / "without", without))
    ]
    assert all(weights[0][key].equal(each) for key, each in weights[1].items())
    assert caplog.text.count("No loss of this run learns from the photos") == 1


def test_they_train_beside_augmenters_and_augmented_photos_on_a_device(
    table, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("czsl_core.runtime.runtime.choose_device", lambda settings: PRETEND)
    overrides = QUICK | {"tuning.random_flip": True, "tuning.mode": "full"}
    flags = {"data": table, "augmenter": ["maa", "mixup"], "epochs": 1}
    with PretendDevice(), caplog.at_level(logging.INFO, "czsl_core"):
        done = kit.train(tmp_path / "run", "cot", overrides, **flags)
    assert any(term.startswith("partial/") for term in RunFolder(done.path).history[0]["loss"])
    assert "only an object: 4 train, and 2 wait for `czsl refit`" in caplog.text


def test_no_step_with_them_waits_for_the_device(table, monkeypatch):
    monkeypatch.setattr("czsl_core.runtime.runtime.choose_device", lambda settings: PRETEND)
    with PretendDevice() as device:
        model, batches = kit.build("best", QUICK | {"train.batch_size": 64}, data=table)
        objective = Objective(model)
        for epoch in range(2):  # The first step may wait, to lay out the labels.
            device.waits.clear()
            objective(next(batches.epoch(epoch))).backward()
    assert "partial/joint-softmax" in objective.terms and device.waits == []


def test_a_sweeps_shared_pass_caches_those_that_train(table, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CZSL_CACHE", str(tmp_path / "cache"))
    recipes = ("plain", "default")
    runs = [
        czsl_core.resolve(each, **kit.small({"tuning.resize": "squash"}, data=table))
        for each in recipes
    ]
    dataset = czsl_core.load_dataset(runs[0].config.data)
    with caplog.at_level(logging.INFO, "czsl_core"):
        fill_cache([(settings, dataset) for settings in runs])
        kit.build("default", data=table)
    assert caplog.text.count("through the backbone") == 1 and "Passing 84 photos" in caplog.text


def test_a_refit_takes_them_all_and_does_without_one_that_is_gone(tmp_path, caplog):
    table = shop_table(tmp_path / "shop")
    withheld = row_of(table.parent, 6, "blue", "bag", "colour", split="test")
    write(table, [*read(table), withheld])
    first = kit.train(tmp_path / "run", "plain", QUICK, data=table, epochs=1)
    assert trained(dataset_of(first)) == FOUR
    (table.parent / "further" / "p5.jpg").unlink()
    refit = czsl_core.refit(first.path, tmp_path / "refit")
    assert trained(dataset_of(refit)) == FOUR | {"p4", "p6"}
    assert "gone or have changed: 1 photos with one label" in caplog.text


@pytest.mark.parametrize("is_addition", [False, True])
def test_a_refit_on_other_data_takes_them_all(is_addition, run, table, tmp_path):
    rows = [
        row_of(tmp_path, 6, "red", "bag", "colour", split="test"),
        row_of(tmp_path, 7, "red", "bag"),
    ]
    if not is_addition:
        rows += absolute_rows(table)[:-1]
    refit = czsl_core.refit(run.path, tmp_path / "refit", data=write(tmp_path / "t.csv", rows))
    expected = SIX if is_addition else SIX - {"p5"}
    assert trained(dataset_of(refit)) == expected | {"p6"}


def test_a_photo_that_trained_on_one_label_is_never_held_out_later(run, table, tmp_path):
    rows = absolute_rows(table)[:-6]
    # A held-out photo loses a label, and gets one that could train.
    rows[4] |= {"colour": "blue", "type": "", "split": "train"}
    rows += [
        row_of(tmp_path, 0, "blue", "bag", split="test"),
        row_of(tmp_path, 4, "red", "coat", split="test"),
        *saved_again([row_of(tmp_path, 1, "gold", "hat", split="val")], tmp_path / "copies"),
    ]
    data = write(tmp_path / "t.csv", rows)
    later = czsl_core.run(start_from=run.path, data=data, out=tmp_path / "later", epochs=1)
    split_of = {Path(image).stem: split for image, split in splits(later).items()}
    assert [split_of[name] for name in ("p0", "copy0", "p4")] == ["train", "train", "test"]
    assert dataset_of(later).count_partial_photos() == {"train": 0, "waiting": 1}


def test_a_run_on_an_audits_sheet_keeps_them(run, tmp_path):
    audited = shutil.copytree(run.path, tmp_path / "run")
    audit_labels(audited, folds=2, csv=tmp_path / "sheet.csv")
    later = czsl_core.run(
        start_from=audited, data=tmp_path / "sheet.csv", out=tmp_path / "later", epochs=1
    )
    assert trained(dataset_of(later)) == FOUR and len(dataset_of(later).partial) == 6


def test_other_data_is_scored_without_them_their_copies_and_groups(run, tmp_path, caplog):
    same = [row_of(tmp_path, 0, "blue", "bag"), row_of(tmp_path, 4, "red", "coat")]
    copy = saved_again([row_of(tmp_path, 1, "gold", "hat")], tmp_path / "copies")
    view = other_views([row_of(tmp_path, 2, "red", "shoe")], tmp_path / "views")
    pairs = [("red", "bag"), ("blue", "coat"), ("green", "hat")]
    new = [row_of(tmp_path, 20 + number, *pairs[number % 3]) for number in range(9)]
    rows = [row | {"split": "test"} for row in same + copy + view + new]
    data = write(tmp_path / "t.csv", rows)
    assert sum(run.evaluate(data)["test"]["closed"]["photos"].values()) == 10
    compared = compare_on_data([run.path], data)
    assert compared["photos"] == 10 and compared["left_out"]["that a run trained on"] == 1
    with caplog.at_level(logging.INFO, "czsl_deploy"):
        czsl_core.load_run(shutil.copytree(run.path, tmp_path / "run")).calibrate(data)
    assert "Calibrating on 10 photos" in caplog.text


def stop():
    raise UserError("Stopped.")


def stopped_run(table, out):
    with kit.after_first_epoch(stop), pytest.raises(UserError, match="Stopped"):
        kit.train(out, "plain", QUICK, data=table)
    return out


def test_a_resume_needs_the_same_rows_wherever_they_are(run, tmp_path):
    out = stopped_run(shop_table(tmp_path / "shop"), tmp_path / "run")
    table = (tmp_path / "shop").rename(tmp_path / "moved") / "labels.csv"
    *rows, last = read(table)
    added = row_of(table.parent, 6, "blue", "bag", "colour")
    for changed in ([], [last | {"type": "bag"}], [last | {"split": "test"}], [last, added]):
        with pytest.raises(UserError, match="1 photos with one label that are new, changed or"):
            czsl_core.run(out=out, resume=True, data=write(table, rows + changed))
    czsl_core.run(out=out, resume=True, data=write(table, [last, *rows]))
    unbroken = RunFolder(run.path).weights()
    assert all(each.equal(unbroken[key]) for key, each in RunFolder(out).weights().items())


def test_a_run_that_began_without_reading_them_resumes_without_them(table, tmp_path):
    data = write(tmp_path / "t.csv", absolute_rows(table)[:-6])
    out = stopped_run(data, tmp_path / "run")
    split = json.loads((out / "split.json").read_text())
    del split["partial"]
    (out / "split.json").write_text(json.dumps(split))
    write(data, absolute_rows(table))
    resumed = czsl_core.run(out=out, resume=True)
    assert not dataset_of(resumed).partial and not dataset_of(resumed).partial.were_read


def test_a_run_that_borrows_a_split_has_the_partial_rows_of_its_own_data(run, table, tmp_path):
    data = write(tmp_path / "t.csv", absolute_rows(table)[:-3])
    overrides = QUICK | {"data.split_of": run.path}
    other = kit.train(tmp_path / "other", "plain", overrides, data=data, epochs=1)
    assert trained(dataset_of(other)) == {"p0", "p1", "p2"}
    assert not dataset_of(other).left_out


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_train_where_only_one_has_such_a_photo(table, tmp_path):
    flags = [*kit.small_flags(table), "--epochs", 1, "--set", "train.batch_size=8"]
    kit.in_two_processes("run", *flags, "--set", "train.min_steps=0", "--out", tmp_path / "run")
    assert RunFolder(tmp_path / "run").history[0]["loss"]["partial/joint-softmax"] > 0


def test_a_run_on_the_same_partly_labelled_photos_repeats_the_training(run, tmp_path):
    again = czsl_core.run(start_from=run.path, out=tmp_path / "again")
    weights = [RunFolder(each.path).weights() for each in (run, again)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
