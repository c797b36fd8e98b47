"""A table in, and the same table out with columns of answers."""

import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from pytest import approx

from tagging import read, tag, write


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_every_row_and_cell_comes_back_as_it_was(delimiter, run, photos, tmp_path):
    rows = [
        ["id", "image", "note", "note", "Shade"],
        ["007", photos[0], " padded ", 'a "quote" , and\na line', ""],
        ["", "", "", "", ""],
        ["1.10", "missing.png", "=1+1", "-5", "N/A"],
        ["1e5", "", "Größe", "", ""],
        ["9", photos[1], "", "", "RED"],
    ]
    table = write(tmp_path / "in.csv", rows, delimiter=delimiter)
    assert "missing.png" in tag(run, table, tmp_path / "out.csv", status=2).stderr
    header, *found = read(tmp_path / "out.csv", delimiter=delimiter)
    assert [row[:5] for row in (header, *found)] == rows
    first, blank, missing, without, given = (dict(zip(header, row, strict=True)) for row in found)
    [answer] = run.predict(photos[0], accept=0.9)
    assert first["predicted Shade"] == answer.attribute.name
    assert float(first["Shape probability"]) == approx(answer.object.probability, abs=1e-5)
    assert [each["predicted Shape"] for each in (blank, missing, without)] == [""] * 3
    assert "no such file" in missing["prediction error"] and missing["Shade accepted"] == "False"
    assert (blank["prediction error"], without["prediction error"]) == ("", "The row has no photo.")
    assert (given["predicted Shade"], given["Shade source"]) == ("RED", "given")


def test_typed_cells_keep_their_types(run, photos, tmp_path):
    record = {
        "image": photos[0],
        "code": "007",
        "stock": 7,
        "price": 1.5,
        "tags": ["a"],
        "text": "=1+1",
    }
    (tmp_path / "in.jsonl").write_text(json.dumps(record))
    tag(run, tmp_path / "in.jsonl", tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text()).items() >= record.items()
    tag(run, tmp_path / "in.jsonl", tmp_path / "out.csv")
    assert read(tmp_path / "out.csv")[1][1:6] == ["007", "7", "1.5", '["a"]', "=1+1"]

    table = pa.table({"image": photos[:1], "stock": pa.array([7], pa.int8()), "raw": [b"x"]})
    parquet.write_table(table, tmp_path / "in.parquet")
    tag(run, tmp_path / "in.parquet", tmp_path / "out.parquet")
    assert parquet.read_table(tmp_path / "out.parquet").select(range(3)).equals(table)
    assert (
        "only a .parquet" in tag(run, tmp_path / "in.parquet", tmp_path / "b.csv", status=2).stderr
    )

    (book := openpyxl.Workbook()).active.append(["image", "code"])
    book.active.append([photos[0], 7])
    book.active["B2"].number_format = "000"
    book.save(tmp_path / "in.xlsx")
    tag(run, tmp_path / "in.xlsx", tmp_path / "book.parquet")
    assert parquet.read_table(tmp_path / "book.parquet")["code"].to_pylist() == ["007"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252", "utf-8"])
@pytest.mark.parametrize("line_end", ["\r\n", "\n"])
def test_excels_file_keeps_its_encoding_its_delimiter_and_its_line_ends(
    encoding, line_end, run, photos, tmp_path
):
    lines = ["Spring list", "Größe;image;Shade", f'"9,90\r\nlong\nshort";{photos[0]};=red', ""]
    (tmp_path / "in.csv").write_bytes(line_end.join(lines).encode(encoding))
    flags = {"encoding": encoding} if encoding == "cp1252" else {}
    [answer] = run.predict_table(tmp_path / "in.csv", tmp_path / "out.csv", **flags)
    added = list(answer.items())[3:]
    lines[1] += "".join(f";{title}" for title, _ in added)
    lines[2] += ";'=red" + "".join(f";{cell}" for _, cell in added[1:-1]) + ";"
    assert (tmp_path / "out.csv").read_bytes() == line_end.join(lines).encode(encoding)


def test_another_suffix_asks_for_another_delimiter(run, photos, tmp_path):
    rows = [["note", "image"], ['a, "b"\tc', photos[0]]]
    run.predict_table(write(tmp_path / "in.csv", rows), tmp_path / "out.tsv")
    assert [row[:2] for row in read(tmp_path / "out.tsv", delimiter="\t")] == rows


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
def test_no_cell_of_a_json_table_loses_the_answers(suffix, run, photos, tmp_path):
    record = {"image": photos[0], "long": "x" * 140_000, "cut \ud83d": "cut \ud83d", "empty": {}}
    text = json.dumps(record).removesuffix("}") + ', "huge": ' + "9" * 5000 + "}"
    (tmp_path / "in.jsonl").write_text(text)
    out = tmp_path / f"out.{suffix}"
    [answer] = run.predict_table(tmp_path / "in.jsonl", out)
    if suffix == "jsonl":
        row, half = json.loads(out.read_text()), "cut \ud83d"
    elif suffix == "parquet":
        row, half = parquet.read_table(out).to_pylist()[0], "cut \\ud83d"
    else:
        frame = pd.read_csv(out, sep="\t" if suffix == "tsv" else ",", dtype=str)
        row, half = frame.iloc[0], "cut \\ud83d"
    assert (row["long"], row[half], row["huge"]) == (record["long"], half, "9" * 5000)
    assert row["predicted Shade"] == answer["predicted Shade"]
