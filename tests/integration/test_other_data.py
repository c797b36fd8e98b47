"""Commands that are given other photos, labels or columns than a run's."""

import re

import numpy as np
import pytest
from pytest import approx

import czsl_core
import czsl_data
import czsl_tools
from czsl_core import RunFolder, UserError
from czsl_deploy.calibration.storage import read_calibration
from kit import TINY_PLUGIN, czsl, refused, small_flags, train
from shop import COLOURS, products, read, splits, write


def probe(out, **flags):
    """A run that gets nearly every photo right."""
    overrides = {"train.learning_rate": 0.02, "train.min_steps": 90, "train.calibration_folds": 2}
    return train(out, "linear-probe", overrides, image_size=32, small_words=False, **flags)


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    found, names = products(tmp_path_factory.mktemp("products"), 12), list(COLOURS)
    return [
        row | {"trim": names[n % 4], "season": ("summer", "winter")[n // 3 % 2], "price": f"0{n}"}
        for n, row in enumerate(found)
    ]


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return products(tmp_path_factory.mktemp("fresh"), 12, 5000)


@pytest.fixture(scope="module")
def single(rows, tmp_path_factory):
    place = tmp_path_factory.mktemp("single")
    return probe(place / "run", data=write(place / "a.csv", rows))


@pytest.fixture(scope="module")
def several(rows, tmp_path_factory):
    place, columns = tmp_path_factory.mktemp("several"), ["season", "trim", "colour"]
    return probe(place / "run", data=write(place / "a.csv", rows), attribute_columns=columns)


def test_a_refit_trains_on_the_data_given(single, rows, fresh, tmp_path):
    fixed = [{**row, "colour": row["colour"].replace("gold", "amber")} for row in fresh + rows]
    data = write(tmp_path / "fixed.csv", [{k: row[k] for k in fresh[0]} for row in fixed])
    model = czsl_core.refit(single.path, tmp_path / "model", data=data)
    assert model.attributes == ("amber", "blue", "green", "red")
    assert splits(model) == {row["image"]: "train" for row in fixed}
    before, now = (
        read_calibration(RunFolder(e.path), "cpu").thresholds(0.5) for e in (single, model)
    )
    assert np.isinf(now.attributes).tolist() == [True, *np.isinf(before.attributes[[0, 2, 3]])]
    assert not np.isinf(now.attributes).all()
    assert np.isfinite(before.attributes).any()


@pytest.mark.parametrize("command", ["refit", "calibrate", "audit", "evaluate"])
def test_data_that_is_not_there_is_refused(command, single, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Cannot find the data" in refused(command, single.path, "--data", "nowhere.csv")


def test_calibrating_on_checked_answers_uses_them_and_keeps_the_first(rows, fresh, tmp_path):
    run = probe(tmp_path / "run", data=write(tmp_path / "a.csv", rows))
    photos, first = (
        [row["image"] for row in fresh],
        (run.path / "calibration.safetensors").read_bytes(),
    )

    def accepted(model):
        return {a.attribute.name for a in model.predict(photos, accept=0.7) if a.accepted.attribute}

    run.calibrate(write(tmp_path / "right.csv", fresh))
    assert {"red", "blue"} <= accepted(run)
    wrong = [row | {"colour": row["colour"].replace("red", "purple")} for row in fresh]
    czsl("calibrate", run.path, "--data", write(tmp_path / "wrong.csv", wrong))
    assert accepted(czsl_core.load_run(run.path)) == accepted(run) - {"red"}
    assert (run.path / "calibration.safetensors").read_bytes() == first


def test_an_accepted_answer_about_an_unknown_label_is_wrong(rows, fresh, tmp_path):
    run = probe(tmp_path / "run", data=write(tmp_path / "a.csv", rows))
    run.calibrate(write(tmp_path / "right.csv", fresh))
    table = [row | {"colour": "purple"} if n % 3 else row for n, row in enumerate(fresh)]
    found = run.evaluate(write(tmp_path / "t.csv", table))["test"]["open"]["calibration"]
    answers = run.predict([row["image"] for row in table], accept=0.8)
    right = [
        a.attribute.name == r["colour"]
        for a, r in zip(answers, table, strict=True)
        if a.accepted.attribute
    ]
    one_answer = 100 / len(right)  # A threshold is one of these photos' own probabilities.
    stored = found["attribute"]["accept"]["80"]["right"]
    assert stored == approx(100 * np.mean(right), abs=one_answer)
    assert 0 < np.mean(right) < 0.5
    only_new = write(tmp_path / "new.csv", [row | {"type": "cap"} for row in fresh])
    assert "object" in czsl("evaluate", run.path, "--data", only_new).stdout


def test_runs_are_compared_on_the_same_column(single, several, fresh, tmp_path):
    data = write(tmp_path / "t.csv", [row | {"trim": "red", "season": "summer"} for row in fresh])
    answers = several.predict([row["image"] for row in fresh], 1, column="colour")
    right = [
        a.predictions[0].attribute == f"{r['colour']} (colour)"
        for a, r in zip(answers, fresh, strict=True)
    ]
    for runs in ([single.path, several.path], [several.path, single.path]):
        found = {row["run"]: row for row in czsl_tools.compare_on_data(runs, data)["rows"]}
        assert found[str(several.path)]["attribute"] == approx(100 * np.mean(right))
        assert np.mean(right) > 0.4 and not any(row["unknown_labels"] for row in found.values())


def test_labels_stay_in_their_column_when_the_columns_change(single, several, fresh, tmp_path):
    new = [row | {"season": "spring", "type": f"new {row['type']}"} for row in fresh[::3]]
    data = write(tmp_path / "t.csv", new)

    def columns(run, name, **flags):
        out = czsl_core.run(start_from=run.path, data=data, out=tmp_path / name, epochs=0, **flags)
        vocabulary = RunFolder(out.path).dataset.vocabulary
        return {
            title: set(vocabulary.column_cells(i)) for i, title in enumerate(vocabulary.columns)
        }

    assert columns(several, "a", attribute_column="colour") == {"colour": set(COLOURS)}
    both = columns(single, "b", attribute_columns=["season", "colour"])
    assert both == {"season": {"spring"}, "colour": set(COLOURS)}
    with pytest.raises(UserError, match="neither that title nor"):
        columns(single, "c", attribute_column="season")


def test_the_audits_sheet_has_a_row_to_a_photo_and_is_the_next_runs_data(several, rows, tmp_path):
    czsl_data.audit_labels(several.path, csv=tmp_path / "sheet.csv", folds=2)
    sheet = read(tmp_path / "sheet.csv")
    assert sorted(tuple(map(row.get, rows[0])) for row in sheet) == sorted(
        tuple(r.values()) for r in rows
    )
    trained = [row for row in sheet if splits(several)[row["image"]] == "train"]
    kept = [row for row in sheet if row not in trained[20:]]
    kept[kept.index(trained[0])] = trained[0] | {"type": "cap"}
    assert len(kept) < len(rows) / 2
    czsl(
        "run",
        "--from",
        several.path,
        "--data",
        write(tmp_path / "sheet.csv", kept),
        "--out",
        tmp_path / "next",
    )
    data = RunFolder(tmp_path / "next").dataset
    assert set(data.images) == {row["image"] for row in kept}
    objects = {
        data.objects[o]
        for i, o in zip(data.images, data.labels[:, 1], strict=True)
        if i == trained[0]["image"]
    }
    assert objects == {"cap"}


def test_a_sheet_reads_back_for_a_table_with_its_own_titles_ids_and_encoding(rows, tmp_path):
    lines = [f"{row['image'].rpartition('/')[2]};{row['type']}_{row['colour']}é" for row in rows]
    data = tmp_path / "t.txt"
    data.write_bytes("\n".join(["Bild;Art", *lines]).encode("cp1252"))
    flags = {
        "image_column": "Bild",
        "label_column": "Art",
        "object_first": True,
        "encoding": "cp1252",
    }
    run = train(
        tmp_path / "run", data=data, image_folder=rows[0]["image"].rpartition("/")[0], **flags
    )
    czsl_data.audit_labels(run.path, csv=tmp_path / "sheet.csv", folds=2)
    again = czsl_core.run(start_from=run.path, data=tmp_path / "sheet.csv", out=tmp_path / "next")
    assert (again.attributes, splits(again)) == (run.attributes, splits(run))


def test_counts_are_of_photos_and_the_report_keeps_columns_apart(several, rows, tmp_path):
    sides = list(splits(several).values())
    flags = ["--attribute-columns", "season,colour", "--epochs", 0, "--out", tmp_path / "run"]
    said = czsl("run", *small_flags(several.settings.config.data.path), *flags).stderr
    count = list(splits(RunFolder(tmp_path / "run")).values()).count("train")
    assert f"{count} training photos" in said and f": {count} train," in said
    assert sum(several.metrics["test"]["closed"]["photos"].values()) == sides.count("test")
    czsl("report", several.path)
    page = (several.path / "report.html").read_text("utf-8")
    assert f"on the {sides.count('test')} test photos" in page and "is missing" not in page
    assert page.count("Accuracy by object (4)") == 3 and "Accuracy by attribute (2)" in page


def test_a_recipe_on_other_data_says_so(single, rows, tmp_path, caplog):
    czsl_core.run(
        single.path, out=tmp_path / "same", epochs=0, data=write(tmp_path / "a.csv", rows)
    )
    assert "other data" not in caplog.text
    czsl_core.run(
        single.path, out=tmp_path / "other", epochs=0, data=write(tmp_path / "b.csv", rows[1:])
    )
    assert "other data than that of" in caplog.text


def test_flags_that_could_have_no_effect_are_refused(single, fresh, rows, tmp_path):
    data, fixed = write(tmp_path / "t.csv", fresh), [rows[0] | {"colour": "blue"}, *rows[1:]]
    commands = [
        ["evaluate", single.path, "--data", data, "--split-seed", 1],
        ["evaluate", single.path, "--set", "runtime.trackers=wandb"],
        ["compare", single.path, "--data", data, "--bootstrap", 10],
        ["compare", single.path, "--data", data, "--resplit"],
        ["calibrate", single.path, "--data", data, "--folds", 2],
        ["calibrate", single.path, "--object-column", "type"],
        ["audit", single.path, "--data", write(tmp_path / "fixed.csv", fixed)],
        ["export", single.path, "--out", tmp_path / "x", "--set", "runtime.precision=bf16"],
        ["run", *small_flags(), "--split-seed", 1, "--out", tmp_path / "run"],
        ["data", "inspect", "demo", "--split-seed", 1],
        ["data", "inspect", tmp_path, "--data-format", "folders", "--sheet", "A"],
        ["cache", "--json", "clear"],
        ["check", "sum", "--data", data, "--plugin", TINY_PLUGIN],
    ]
    for command in commands:
        assert re.search("no effect|is for|need --data|only says", refused(*command)), command
