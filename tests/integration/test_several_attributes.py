"""Several attribute columns, several true attributes in one, and data of one kind of pair."""

import csv
import io
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

import czsl_core as czsl
import kit
from czsl_core.testing.tiny import TinyCnn, TinyDual
from czsl_core.training.objective import Objective
from kit import czsl_json

COLUMNS = {"attribute_columns": "colour,ground,trim"}
PLUGIN = ("--plugin", kit.TINY_PLUGIN)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Each seventh photo is blue as well, each fifth has no ground, and `trim` repeats colours."""
    rows = []
    for number, row in enumerate(kit.rows()):
        path = kit.table().parent / row["image"]
        ground = "light" if Image.open(path).getpixel((0, 0))[0] > 110 else "dark"
        trim = ("red", "gold")[number % 2]
        for colour in {row["attribute"], "blue" if number % 7 == 0 else row["attribute"]}:
            rows.append(
                [path, colour, ground * bool(number % 5), trim, row["object"], row["split"]]
            )
    path = tmp_path_factory.mktemp("several") / "labels.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(
            [["image", "colour", "ground", "trim", "object", "split"], *rows]
        )
    return path


@pytest.fixture(scope="module")
def run(table, tmp_path_factory):
    out, flags = tmp_path_factory.mktemp("run"), kit.small_flags(table)
    settings = ["--set", "train.learning_rate=0.01", "--evaluator", "mac", "--epochs", 15]
    kit.czsl("run", *flags, *settings, "--attribute-columns", "colour,ground,trim", "--out", out)
    return czsl.load_run(out, plugins=[kit.TINY_PLUGIN])


def test_photos_are_counted_once_and_stay_in_one_split(table):
    report = czsl_json("data", "inspect", table, "--attribute-columns", "colour,ground,trim")
    assert sum(report["images"].values()) == 240 and not report["shared_between_splits"]
    assert report["columns"] == {"colour": 6, "ground": 2, "trim": 2}
    assert report["labelled_differently"]
    data = czsl.load_dataset(czsl.resolve(data=table, resplit=True, **COLUMNS).config.data)
    assert len({*zip(data.images, data.splits, strict=True)}) == 240
    assert {"red (colour)", "red (trim)", "gold"} <= {*data.attributes}


def test_the_loss_is_a_softmax_in_each_column_without_the_other_true_attributes(table):
    model, batches = kit.build(None, {"train.batch_size": 80}, data=table, **COLUMNS)
    batch, objective, context = next(batches.epoch(0)), Objective(model), model.context
    objective(batch)
    step, data = objective.step, czsl.load_dataset(czsl.resolve(data=table, **COLUMNS).config.data)
    assert len(batch.inputs.tensors["pooled"]) == 72 and len(step.features.pooled) > 2 * 72
    classes = {"attribute": [(a, None) for a in range(10)], "composed": context.seen_pairs.tolist()}
    rows = data.ids("train")[batch.ids]
    assert any(row in data.other_attributes for row in rows)
    for path, names in classes.items():
        logits, losses = step.compare(path, step.embeddings, step.label_embeddings(path)), []
        for row, own, target in zip(rows, logits, step.targets(path), strict=True):
            attribute, object_ = data.labels[row]
            rivals = [
                data.attribute_columns[a] == data.attribute_columns[attribute]
                and not (a in data.other_attributes.get(row, ()) and o in (None, object_))
                for a, o in names
            ]
            losses.append(own[torch.tensor(rivals)].logsumexp(0) - own[target])
        torch.testing.assert_close(
            objective.terms[f"cross-entropy/{path}"], torch.stack(losses).mean()
        )
        plain = F.cross_entropy(step.logits(path), step.targets(path))
        torch.testing.assert_close(plain, torch.stack(losses).mean())


def scored(run):
    """Yield each test row's column, its true pairs, and its column's closed-world ranking."""
    data = czsl.RunFolder(run.path).dataset
    pairs = np.unique(np.concatenate([data.pairs["train"], data.pairs["test"]]), axis=0)
    [features] = run.cached_features(data, [torch.from_numpy(data.ids("test"))])
    scores = run.score(run.embed(features), run.candidates(torch.from_numpy(pairs)))
    for row, own in zip(data.ids("test"), scores.tolist(), strict=True):
        attribute, object_ = data.labels[row]
        column = data.attribute_columns[attribute]
        true = {(a, object_) for a in (attribute, *data.other_attributes.get(row, ()))}
        ranking = sorted(zip(own, map(tuple, pairs), strict=True), reverse=True)
        yield (
            column,
            true,
            [pair for _, pair in ranking if data.attribute_columns[pair[0]] == column],
        )


def test_each_columns_metrics_count_any_true_pair_as_right(run):
    seen = set(map(tuple, czsl.RunFolder(run.path).dataset.pairs["train"]))
    metrics = run.metrics["test"]["closed"]["columns"]
    assert list(metrics) == ["colour", "ground", "trim"]
    for index, own in enumerate(metrics.values()):
        right = [
            next(pair for pair in ranking if pair in seen) in true
            for column, true, ranking in scored(run)
            if column == index and true <= seen
        ]
        assert own["exact"]["best_seen"] == pytest.approx(100 * np.mean(right))
    assert sum(metrics["colour"]["photos"].values()) == 48
    assert metrics["ground"]["attribute_accuracy"] > 80 and metrics["ground"]["auc"] is None
    assert run.evaluate() == run.metrics


def test_the_same_photos_as_a_dataframe_give_the_same_metrics(run, table):
    assert run.evaluate(pd.read_csv(table)) == run.metrics


def test_macs_metrics_follow_their_definitions(run):
    rows = [(true, ranking) for _, true, ranking in scored(run)]
    assert any(len(true) > 1 for true, _ in rows)
    expected = {
        "exact_match": 100 * np.mean([{*r[: len(true)]} == true for true, r in rows]),
        "top1_precision": 100 * np.mean([r[0] in true for true, r in rows]),
        "top1_attribute_precision": 100 * np.mean([r[0][0] in dict(true) for true, r in rows]),
        "top1_object_precision": 100 * np.mean([r[0][1] == min(true)[1] for true, r in rows]),
        "top5_recall": 100 * sum(len(t & {*r[:5]}) for t, r in rows) / sum(len(t) for t, _ in rows),
        "coverage": np.mean([max(map(r.index, true)) for true, r in rows]),
    }
    mac = run.metrics["test"]["closed"]["mac"]
    assert {name: mac[name] for name in expected} == pytest.approx(expected)


def test_macs_auc_is_the_exact_one_where_each_photo_has_one_pair(tmp_path):
    metrics = kit.train(tmp_path, evaluator="mac").metrics["test"]["open"]
    assert metrics["mac"]["auc"] == pytest.approx(metrics["exact"]["auc"])


def test_an_answer_has_each_column_and_search_takes_several(run):
    folder = kit.table().parent / "images"
    answers = czsl_json("predict", run.path, folder, *PLUGIN)
    assert {each["attributes"]["trim"]["name"] for each in answers} <= {"red", "gold"}
    light = [Image.open(each["image"]).getpixel((0, 0))[0] > 110 for each in answers]
    grounds = [each["attributes"]["ground"] for each in answers]
    right = np.equal([each["name"] == "light" for each in grounds], light).mean()
    assert right > 0.8
    assert np.mean([each["probability"] for each in grounds]) == pytest.approx(right, abs=0.15)
    text = kit.czsl("predict", run.path, folder / "0000.png", "--csv", *PLUGIN).stdout
    assert next(csv.DictReader(io.StringIO(text)))["ground"] == grounds[0]["name"]
    for ground in ("dark", "light"):
        found = czsl_json(
            "search", run.path, f"green {ground} circle", folder, "--top-k", 3, *PLUGIN
        )
        assert [each["attribute"] for each in found[0]["predictions"]] == ["green", ground]
        assert {each["attributes"]["ground"]["name"] for each in found} == {ground}


def test_reports_comparisons_and_folds_take_such_runs(run, table, tmp_path):
    kit.czsl("report", run.path, "--out", tmp_path / "report.html", *PLUGIN)
    folded = kit.train(tmp_path / "folds", data=table, folds=2, epochs=1, **COLUMNS)
    assert folded.evaluate()["test"] == folded.metrics["test"]
    assert len(czsl_json("compare", run.path, folded.path)["rows"]) == 2


RECIPES = (
    "best cot defa le-plus aop cge tmn symnet compcos-open scen oadis dlm prolt dfsp plid cluspro"
)


@pytest.mark.parametrize("recipe", RECIPES.split())
def test_existing_recipes_train_on_several_columns(recipe, table):
    backbone = TinyDual if recipe in ("dfsp", "plid", "cluspro") else TinyCnn
    chosen = czsl.resolve(recipe, backbone=backbone).choices
    narrow = kit.narrow((each.kind, each.name) for each in chosen if each.kind != "words")
    flags = {"words": "random"} if any(each.kind == "words" for each in chosen) else {}
    flags |= {"data": table, "backbone": backbone, "image_size": 32, "small_words": False}
    model, batches = kit.build(recipe, narrow, **flags, **COLUMNS)
    for part in model.all_parts():
        part.on_train_start()
    loss = Objective(model)(batches.heaviest())
    loss.backward()
    assert loss.isfinite() and loss < 1e3
    assert all(each.grad.isfinite().all() for each in model.parameters() if each.grad is not None)


@pytest.mark.parametrize(("kind", "other"), [("seen", "unseen"), ("unseen", "seen")])
def test_evaluate_scores_one_kind_of_pair_and_counts_unknown_labels(kind, other, tmp_path):
    czsl_json("run", *kit.small_flags(), "--epochs", 1, "--out", tmp_path / "run")
    folder = czsl.RunFolder(tmp_path / "run")
    data, outcome = folder.dataset, folder.outcome("test", "open")
    for row in data.ids("test")[outcome.seen.numpy() == (kind == "seen")]:
        a, o = data.labels[row]
        for name in (f"{data.attributes[a]} {data.objects[o]}", "grey circle")[
            : 1 + (row % 9 == 0)
        ]:
            (tmp_path / "new" / name).mkdir(parents=True, exist_ok=True)
            shutil.copy(data.path(row), tmp_path / "new" / name)
    arguments = "evaluate", folder.path, "--data", tmp_path / "new", "--evaluator", "long-tail"
    metrics = czsl_json(*arguments, *PLUGIN)
    found, whole = metrics["test"]["open"], folder.metrics["test"]["open"]
    assert found["calibrated"][kind] == whole["calibrated"][kind]
    assert found["auc"] is found["exact"]["auc"] is found["calibrated"][other] is None
    assert [*metrics["left_out"].values()] == [len([*(tmp_path / "new/grey circle").iterdir()])]
    assert "grey" in kit.czsl(*arguments, *PLUGIN).stderr
