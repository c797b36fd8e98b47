"""A table in, and the same table out with answers."""

import csv
import io
import json
from collections import Counter

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from pytest import approx

import kit
import shop
from czsl_deploy.prediction.predictor import Predictor


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    frame = pd.DataFrame(kit.rows()).rename(columns={"attribute": "Shade", "object": "Shape"})
    frame["image"] = [kit.table().parent / each for each in frame["image"]]
    frame.to_csv(folder / "shop.csv", index=False)
    columns = "--attribute-column", "Shade", "--object-column", "Shape", "--epochs", 6
    kit.czsl("run", *kit.small_flags(folder / "shop.csv"), *columns, "--out", folder / "run")
    return kit.czsl_core.load_run(folder / "run", plugins=[kit.TINY_PLUGIN])


@pytest.fixture
def photos():
    return [str(each) for each in sorted((kit.table().parent / "images").iterdir())[:8]]


def tag(run, table, out, *flags, status=0):
    return kit.czsl(
        "predict", run.path, table, "--out", out, "--plugin", kit.TINY_PLUGIN, *flags, status=status
    )


def write(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def read(path, **dialect):
    return list(csv.reader(io.StringIO(path.read_bytes().decode(), newline=""), **dialect))


def chances(run, photo, side, **flags):
    totals = Counter()
    for each in run.predict(photo, 99, **flags)[0].predictions:
        totals[getattr(each, side)] += each.probability
    return totals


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


def test_a_given_label_decides_among_the_pairs(run, photos):
    frame = pd.DataFrame(
        {"image": photos[:1] * 3, "Shape": ["star", "circle", "hexagon"]}, [7, 5, 5]
    )
    found = run.predict(frame)
    assert found[frame.columns].equals(frame) and found["predicted Shape"].equals(frame["Shape"])
    for place, only in enumerate(["star", "circle", None]):  # One that the run lacks says nothing.
        [(name, chance)] = chances(run, photos[0], "attribute", object=only).most_common(1)
        row = found.iloc[place]
        assert (row["predicted Shade"], row["Shade probability"]) == (
            name,
            approx(chance, abs=1e-5),
        )


def test_photos_alone_are_accepted_as_predict_accepts_them(run):
    # A threshold is some validation photo's own probability, which rounding can put on either side.
    paths = [path for path, split in shop.splits(run).items() if split != "val"]
    found, answers = (
        run.predict(pd.DataFrame({"photo": paths}), accept=0.3),
        run.predict(paths, accept=0.3),
    )
    assert found["Shade accepted"].tolist() == [each.accepted.attribute for each in answers]
    assert found["Shape accepted"].tolist() == [each.accepted.object for each in answers]
    assert set(found["Shade accepted"]) == {True, False}


def test_views_get_the_mean_of_their_probabilities(run, photos, tmp_path):
    views = [a.image for a in run.predict(photos) if a.familiar][:3]
    rows = [
        ["sku", "image"],
        ["A", views[0]],
        ["B", " | ".join(views)],
        ["A", "gone.png"],
        ["A", ", ".join(views[1:])],
    ]
    found = run.predict_table(write(tmp_path / "in.csv", rows))
    [(name, total)] = sum(
        (chances(run, view, "attribute") for view in views), Counter()
    ).most_common(1)
    assert [(e["predicted Shade"], e["Shade probability"]) for e in found] == [
        (name, approx(total / 3, abs=1e-5))
    ] * 4
    alone = run.predict_table(tmp_path / "in.csv", group_column="none")
    assert alone[0]["Shade probability"] != found[0]["Shade probability"]
    assert alone[2]["predicted Shade"] is None


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (["item_group_id"], [["1"], ["1"]]),
        (["Product ID", "SKU"], [["1", "1-red"], ["1", "1-blue"]]),
        (["Handle", "Option1 Name", "Option1 Value"], [["a", "Model", "x"], ["a", "", "y"]]),
    ],
)
def test_variants_share_their_object_and_not_their_attribute(header, rows, run, photos, tmp_path):
    table = [[*header, "image"], *([*row, photo] for row, photo in zip(rows, photos, strict=False))]
    first, second = run.predict_table(write(tmp_path / "in.csv", table))
    assert first["Shape probability"] == second["Shape probability"]
    expected = [approx(each.attribute.probability, abs=1e-5) for each in run.predict(photos[:2])]
    assert [first["Shade probability"], second["Shade probability"]] == expected


def test_a_gallery_of_a_shops_only_variant_is_one_item_and_its_cells_stay_empty(
    run, photos, tmp_path
):
    header = ["Handle", "Title", "Option1 Name", "Option1 Value", "Image Src"]
    rows = [
        header,
        ["a", "A shape", "Title", "Default Title", photos[0]],
        ["a", "", "", "", photos[1]],
    ]
    first, second = run.predict_table(write(tmp_path / "in.csv", rows))
    assert first["Shade probability"] == second["Shade probability"] and second["Title"] == ""


def test_rows_of_one_sku_that_disagree_are_answered_alone(run, photos):
    frame = pd.DataFrame(
        {"sku": [1, 1, 2, 2, 2], "image": photos[:5], "Shade": ["red", None, "red", "blue", None]}
    )
    assert run.predict(frame)["Shade source"].tolist() == ["given"] * 4 + ["photo"]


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
    assert read(tmp_path / "out.csv")[1][1:6] == ["007", "7", "1.5", '["a"]', "'=1+1"]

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


def test_each_attribute_column_gets_its_answer(photos, tmp_path):
    frame = pd.DataFrame(kit.rows()).assign(size=lambda f: [f"size{i % 3}" for i in f.index])
    frame["image"] = [kit.table().parent / each for each in frame["image"]]
    run = kit.train(tmp_path, data=frame, attribute_columns=["attribute", "size"], epochs=1)
    found = run.predict(pd.DataFrame({"image": photos[:2], "size": [None, "size1"]}))
    best = run.predict(photos[0])[0].attributes["size"]
    assert found["predicted size"].tolist() == [best.name, "size1"]
    assert found["size probability"][0] == approx(best.probability, abs=0.05)
    assert found["attribute source"].tolist() == ["photo"] * 2


@pytest.mark.parametrize(
    ("header", "out", "flags", "message"),
    [
        ("image", "in.csv", [], "is not overwritten"),
        ("image", "out.xlsx", [], "ends in .csv"),
        ("image", "out.csv", ["--top-k", 3], "Give a table alone"),
        ("image", "out.csv", ["--split-seed", 1], "--split-seed has no effect"),
        ("image", "out.csv", ["--attribute-column", "Colour"], "has no column 'Colour'"),
        ("image,predicted Shade", "out.csv", [], "has answers already"),
        ("name", "out.csv", [], "no column for the image"),
    ],
)
def test_a_bad_request_writes_nothing(header, out, flags, message, run, photos, tmp_path):
    (tmp_path / "in.csv").write_text(text := f"{header}\n{photos[0]}\n")
    assert message in tag(run, tmp_path / "in.csv", tmp_path / out, *flags, status=2).stderr
    assert [each.read_text() for each in tmp_path.iterdir()] == [text]


def test_evaluate_and_compare_give_each_labels_precision_and_recall(run, tmp_path):
    other = pd.read_csv(path := kit.demo.draw(tmp_path, photos=240, size=32, seed=1)).drop(
        columns="split"
    )
    other = other.rename(columns={"attribute": "Shade", "object": "Shape"})
    other.loc[:9, "Shade"] = "teal"
    other.to_csv(path, index=False)
    answers, flags = (
        run.predict([tmp_path / each for each in other["image"]]),
        ("--data", path, "--plugin", kit.TINY_PLUGIN),
    )
    evaluated = kit.czsl_json("evaluate", run.path, *flags)["test"]["open"]["calibration"]["labels"]
    [compared] = kit.czsl_json("compare", run.path, *flags)["labels"].values()
    for found, said in (
        (evaluated, [each.attribute.name for each in answers]),
        (compared, [each.predictions[0].attribute for each in answers]),
    ):
        label = Counter(said).most_common(1)[0][0]
        is_said, is_true = pd.Series(said) == label, other["Shade"] == label
        own = found["attribute"][label]
        assert own["precision"] == approx(100 * is_true[is_said].mean(), abs=0.01)
        assert own["recall"] == approx(100 * is_said[is_true].mean(), abs=0.01)
        assert found["attribute"]["teal"] == {"photos": 10, "precision": None, "recall": 0, "f1": 0}
    assert all(
        "teal" in kit.czsl(command, run.path, *flags).stdout for command in ("evaluate", "compare")
    )


def tagged(run, tmp_path, header, rows, **flags):
    return run.predict_table(write(tmp_path / "in.csv", [header.split(","), *rows]), **flags)


def alone(run, photos, side="attribute"):
    """The probabilities that the photos get with no other row and no given label."""
    return [approx(getattr(each, side).probability, abs=1e-5) for each in run.predict(photos)]


@pytest.mark.parametrize(
    ("title", "value"),
    [
        *(("EAN", each) for each in ("0000000000000", "2E+12", "4006381333931")),
        *(("SKU", each) for each in ("Does not apply", "0", "TBD", "9999999", "1E+11")),
        *((each, "M-100") for each in ("MPN", "Barcode", "ASIN", "Style ID", "Item number")),
        ("parent", "Kitchen"),
    ],
)
def test_no_label_is_shared_by_an_id_that_other_products_may_have(
    title, value, run, photos, tmp_path
):
    rows = [[value, photos[0], "red", "star"], *([value, each, "", ""] for each in photos[1:3])]
    _, *found = tagged(run, tmp_path, f"{title},image,Shade,Shape", rows)
    assert [each["Shade probability"] for each in found] == alone(run, photos[1:3])
    assert [each["Shape probability"] for each in found] == alone(run, photos[1:3], "object")


def test_a_column_that_the_user_names_shares_every_label(run, photos, tmp_path, caplog):
    rows = [["M-100", photos[0], "red"], ["M-100", photos[1], ""]]
    with caplog.at_level("INFO"):
        tagged(run, tmp_path, "MPN,image,Shade", rows)
    assert "--group-column 'MPN'" in caplog.text
    _, second = tagged(run, tmp_path, "MPN,image,Shade", rows, group_column="MPN")
    assert (second["predicted Shade"], second["Shade source"]) == ("red", "given")


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("id,item_group_id,mpn", [["a", "g", "M"], ["b", "g", "M"]]),
        ("sku,family,parent", [["a", "f", "model"], ["b", "f", "model"]]),
        ("Product ID", [["1"], ["1"]]),
        ("Handle,Option1 Name,Option1 Value", [["a", "Shade", ""], ["a", "", ""]]),
    ],
)
def test_a_products_id_gives_its_variants_only_the_object(header, rows, run, photos, tmp_path):
    rows = [[*rows[0], photos[0], "red", "star"], [*rows[1], photos[1], "", ""]]
    header += ",image,Colour,Shape"
    _, second = tagged(run, tmp_path, header, rows, attribute_column="Colour")
    assert (second["Colour source"], second["Shape source"]) == ("photo", "given")


def test_a_sku_under_two_names_is_no_id(run, photos, tmp_path):
    rows = [["X1", "A star", photos[0], "red"], ["X1", "A circle", photos[1], ""]]
    assert tagged(run, tmp_path, "SKU,Name,image,Shade", rows)[1]["Shade source"] == "photo"


def test_woocommerce_gives_only_what_a_row_or_its_product_says(run, photos, tmp_path):
    header = "Type,SKU,Categories,Images,Parent,Attribute 1 name,Attribute 1 value(s)"
    rows = [
        ["variable", "a", "star", photos[0], "", "Shade", "red, blue"],
        ["variation", "a1", "", photos[1], "a", "Shade", ""],
        ["variable", "b", "", photos[2], "", "Shade", "red"],
        ["variation", "b1", "", photos[3], "b", "Size", "M"],
        ["simple", "c", "", photos[4], "", "Size", "M"],
        ["simple", "c", "", photos[5], "", "Shade", "blue"],
    ]
    found = tagged(run, tmp_path, header, rows)
    shades = [each["Shade source"] == "given" and each["predicted Shade"] for each in found]
    assert shades == [False, False, "red", "red", False, "blue"]
    assert [each["Categories source"] for each in found] == ["given"] * 2 + ["photo"] * 4


def test_a_shopify_variant_is_tagged_from_a_photo_that_can_show_no_other(run, photos, tmp_path):
    header = "Handle,Option1 Name,Option1 Value,Image Src,Variant Image"
    rows = [
        ["plain", "Title", "Default Title", photos[0], ""],
        ["sizes", "Size", "S", photos[1], ""],
        ["sizes", "", "M", "", ""],
        ["own", "Finish", "A", photos[3], photos[2]],
        ["own", "", "B", photos[2], photos[3]],
        ["own", "", "", photos[5], ""],
        ["bare", "Finish", "A", photos[4], ""],
        ["bare", "", "B", "", ""],
    ]
    found = tagged(run, tmp_path, header, rows)
    shown = [photos[index] for index in (0, 1, 1, 2, 3, 5)]
    assert [each["Shade probability"] for each in found] == [*alone(run, shown), None, None]
    assert [found[-1]["Shape probability"]] == alone(run, photos[4:5], "object")


@pytest.mark.parametrize(
    ("encoding", "written"),
    [("utf-8-sig", "utf-8-sig"), ("utf-16", "utf-16"), ("cp1252", "utf-8-sig"), ("utf-8", "utf-8")],
)
def test_excels_file_keeps_its_mark_its_delimiter_and_its_line_breaks(
    encoding, written, run, photos, tmp_path
):
    lines = ["Größe;image", f'"9,90\r\nlong\nshort";{photos[0]}']
    (tmp_path / "in.csv").write_bytes("\r\n".join(lines).encode(encoding))
    flags = {"encoding": encoding} if encoding == "cp1252" else {}
    run.predict_table(tmp_path / "in.csv", tmp_path / "out.csv", **flags)
    content = (tmp_path / "out.csv").read_bytes()
    assert content.startswith(f"{lines[0]};predicted".encode(written))
    assert f"\r\n{lines[1]};" in content.decode(written)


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


@pytest.mark.parametrize(
    ("cell", "out", "message"),
    [
        ("1", "in.jsonl/out.csv", "Cannot write"),
        ("1", f"{'x' * 300}.csv", "Cannot write"),
        ('{"a":' * 600 + "1" + "}" * 600, "out.csv", "row 1: .*nested"),
    ],
    ids=["below a file", "long name", "deep cell"],
)
def test_what_cannot_be_written_is_refused_before_any_photo_is_read(
    cell, out, message, run, photos, tmp_path, monkeypatch
):
    monkeypatch.setattr(Predictor, "stream", lambda *_, **__: pytest.fail("Photos were read."))
    (tmp_path / "in.jsonl").write_text(f'{{"image": {json.dumps(photos[0])}, "x": {cell}}}')
    with pytest.raises(kit.czsl_core.UserError, match=message):
        run.predict_table(tmp_path / "in.jsonl", tmp_path / out)


@pytest.mark.parametrize("top_k", [3, 5])
def test_a_frame_refuses_more_than_one_answer_to_a_row(top_k, run, photos):
    frame = pd.DataFrame({"image": photos[:1]})
    with pytest.raises(kit.czsl_core.UserError, match=f"top_k cannot be {top_k}"):
        run.predict(frame, top_k=top_k)
    assert run(frame, top_k=1).equals(run.predict(frame))
    assert len(run.predict(frame["image"], top_k)[0].predictions) == top_k


def test_the_data_flags_that_predict_offers_are_those_that_it_takes(run, photos, tmp_path):
    table = write(tmp_path / "in.dat", [["image"], photos[:1]])
    tag(run, table, tmp_path / "out.csv", "--data-format", "table")
    assert read(tmp_path / "out.csv")[1][1] == run.predict(photos[0])[0].attribute.name
    offered = kit.czsl("predict", "--help").stdout
    assert "--data-format" in offered and "--split-seed" not in offered
