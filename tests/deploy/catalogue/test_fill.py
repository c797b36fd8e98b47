"""`--fill` writes the accepted answers to a table's empty cells."""

from dataclasses import replace

import openpyxl
import pandas as pd
import pytest

import kit
from czsl_core import UserError
from czsl_deploy.catalogue.pooling import Pool
from czsl_deploy.prediction.predictor import Predictor
from tagging import read, tag, write


@pytest.fixture
def even_groups_accepted(monkeypatch):
    """Accepts the first group of rows, the third and so on, whatever the run's thresholds are."""
    real = Pool.decisions

    def decisions(*arguments):
        found = real(*arguments)
        return {group: replace(found[group], accepted=group % 2 == 0) for group in found}

    monkeypatch.setattr(Pool, "decisions", decisions)


def test_accepted_answers_are_filled_and_the_others_are_counted(
    run, photos, tmp_path, even_groups_accepted
):
    rows = [
        ["sku", "image", "Shade", "Shape"],
        ["a", photos[0], "", ""],
        ["b", photos[1], "", "Star"],
        ["c", photos[2], "RED", ""],
        ["c", photos[3], "", ""],
    ]
    table = write(tmp_path / "in.csv", rows)
    answers = run.predict_table(table)
    said = tag(run, table, tmp_path / "out.csv", "--fill").stderr
    rows[1][2:] = answers[0]["predicted Shade"], answers[0]["predicted Shape"]
    rows[3][3] = rows[4][3] = answers[2]["predicted Shape"]
    rows[4][2] = "red"  # The other row of its SKU has it, and the run spells it so.
    assert read(tmp_path / "out.csv") == rows
    assert "Cells filled: 5. Left for a person: 1." in said and "Shade: 2 filled, 1 left" in said
    records = run.predict_table(table, fill=True)
    assert [list(record.values()) for record in records] == rows[1:]


def test_a_shopify_product_gets_its_type_once(run, photos, tmp_path, even_groups_accepted):
    rows = [
        ["Handle", "Shape", "Option1 Name", "Option1 Value", "Variant Image"],
        ["a", "", "Shade", "", photos[0]],
        ["a", "", "", "mauve", photos[1]],
    ]
    table = write(tmp_path / "in.csv", rows)
    first, _ = run.predict_table(table)
    run.predict_table(table, tmp_path / "out.csv", fill=True)
    rows[1][1] = first["predicted Shape"]
    rows[1][3] = first["predicted Shade"]
    assert read(tmp_path / "out.csv") == rows


@pytest.mark.parametrize("dtype", ["object", "category", "string"])
def test_a_frame_comes_back_with_its_index_and_types(dtype, run, photos, even_groups_accepted):
    frame = pd.DataFrame({"image": photos[:3], "Shade": float("nan"), "stock": 7}, index=[7, 5, 5])
    frame["Shape"] = pd.Series([None, None, "hexagon"], frame.index, dtype)
    before = frame.copy()
    answers = run.predict_table(frame)
    found = run.predict_table(frame, fill=True)
    assert frame.equals(before) and list(found.columns) == list(frame.columns)
    assert found[["image", "stock"]].equals(frame[["image", "stock"]])
    assert found["Shape"].dtype.name == dtype
    for title in ("Shade", "Shape"):
        assert found[title].isna().tolist() == [False, True, False]
        assert found[title].iloc[::2].tolist() == answers[f"predicted {title}"].iloc[::2].tolist()


def test_a_column_that_the_table_lacks_is_not_added(run, photos, tmp_path):
    table = write(tmp_path / "in.csv", [["image", "Shape"], [photos[0], "star"]])
    assert "no column for 'Shade'" in tag(run, table, tmp_path / "out.csv", "--fill").stderr
    assert (tmp_path / "out.csv").read_bytes() == table.read_bytes()


def test_a_file_that_czsl_wrote_is_not_its_own_output(run, photos, tmp_path):
    table = write(tmp_path / "in.csv", [["image", "Shape"], [photos[0], ""]])
    run.predict_table(table, tmp_path / "out.csv", fill=True)
    with pytest.raises(UserError, match="is the table itself"):
        run.predict_table(tmp_path / "out.csv", tmp_path / "out.csv", fill=True)


@pytest.mark.parametrize("fill", [False, True])
def test_a_label_that_the_encoding_lacks_is_refused_before_the_work(
    fill, photos, tmp_path, monkeypatch, run
):
    real = type(run.job.dataset.vocabulary).column_cells
    monkeypatch.setattr(
        "czsl_core.Vocabulary.column_cells", lambda *arguments: ["红", *real(*arguments)[1:]]
    )
    monkeypatch.setattr(Predictor, "stream", lambda *_, **__: pytest.fail("Photos were read."))
    (tmp_path / "in.csv").write_bytes(f"Größe,image,Shade\n1,{photos[0]},\n".encode("cp1252"))
    with pytest.raises(UserError, match="cp1252, which cannot hold '红'"):
        run.predict_table(tmp_path / "in.csv", tmp_path / "out.csv", fill=fill, encoding="cp1252")


def test_a_workbook_is_written_as_a_workbook_with_or_without_fill(
    run, photos, tmp_path, even_groups_accepted
):
    rows = [("Spring", None, None), ("image", "Shade", "Shape"), (photos[0], None, "-odd")]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    [answer] = run.predict_table(tmp_path / "in.xlsx", tmp_path / "added.xlsx")
    title, header, cells = openpyxl.load_workbook(tmp_path / "added.xlsx").active.values
    assert title[0] == "Spring" and dict(zip(header, cells, strict=True)) == answer
    tag(run, tmp_path / "in.xlsx", tmp_path / "filled.xlsx", "--fill")
    rows[2] = photos[0], answer["predicted Shade"], "-odd"
    assert list(openpyxl.load_workbook(tmp_path / "filled.xlsx").active.values) == rows


def test_photos_cannot_be_filled(run, photos):
    assert "--fill is for a table" in kit.refused("predict", run.path, photos[0], "--fill")
