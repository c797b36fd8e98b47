"""What labelling tools, shops and hubs export gives the dataset that a clean table gives."""

import csv
import json
import shutil
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pytest
from PIL import Image

import czsl_core as czsl
from czsl_core import DataSettings, UserError
from czsl_data import inspect_data


def load(path, **settings):
    return czsl.load_dataset(DataSettings(path=path, **settings))


def write(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def copied(image, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(image, target)


@pytest.fixture
def clean(shapes, content):
    return content(load(shapes))


@pytest.mark.parametrize(
    ("table", "photo", "cell"),
    [
        ("{split}/metadata.csv", "{split}/{name}", "{name}"),
        ("{split}/_annotations.csv", "{split}/images/{name}", "images/{name}"),
        ("{split}.csv", "{split}/{name}", "{name}"),
        ("labels_{split}.csv", "images/{name}", "images/{name}"),
        ("metadata.csv", "{split}/{name}", "{split}/{name}"),
        ("labels.csv", "images/{split}/{name}", "images/{split}/{name}"),
    ],
)
def test_a_split_in_tables_or_paths_is_kept(table, photo, cell, rows, clean, content, tmp_path):
    tables = {}
    for image, *labels, split in rows:
        words = {"split": split.replace("val", "validation"), "name": Path(image).name}
        copied(image, tmp_path / photo.format(**words))
        tables.setdefault(table.format(**words), []).append([cell.format(**words), *labels])
    for name, own in tables.items():
        write(tmp_path / name, "file_name,color,object", own)
    assert content(load(tmp_path)) == clean


@pytest.mark.parametrize(
    "cell",
    [
        "{number}",
        "shot {stem}.jpg",
        "https://cdn.example.invalid/a/shot%20{stem}.png?v=1#x",
        "/data/local-files/?d=mine/shot%20{stem}.png",
        "/data/upload/3/0a1b2c3d-shot_{stem}.png",
        "C:\\Users\\me\\SHOT {stem}.PNG",
    ],
)
def test_the_image_folder_resolves_ids_urls_and_uploads(cell, rows, clean, content, tmp_path):
    table = []
    for image, *rest in rows:
        stem = Path(image).stem
        name = f"{stem}.png" if cell == "{number}" else f"shot {stem}.png"
        copied(image, tmp_path / "photos" / stem[-1] / name)
        table.append([cell.format(stem=stem, number=int(stem) or stem), *rest])
    path = write(tmp_path / "t.csv", "image,attribute,object,split", table)
    assert content(load(path, image_folder="photos")) == clean
    with pytest.raises(UserError, match="--image-folder"):
        load(path)


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["1"], "could be .*1.png or"), (["http://x.invalid/a/2.png", "s3://b/c/2.png"], "both end")],
)
def test_a_name_that_could_be_two_photos_is_refused(cells, message, photo, tmp_path):
    for name in ("a/1.png", "b/1.png", "2.png"):
        photo(tmp_path / name)
    path = write(tmp_path / "t.csv", "image,attr,obj", [[cell, "a", "b"] for cell in cells])
    with pytest.raises(UserError, match=message):
        load(path, image_folder=tmp_path)


@pytest.mark.parametrize("orient", ["records", "columns", "split", "table", "lines"])
def test_json_as_pandas_writes_it(orient, rows, clean, content, tmp_path):
    frame = pd.DataFrame(rows, columns=["image", "attribute", "object", "split"])
    how = {"orient": "records", "lines": True} if orient == "lines" else {"orient": orient}
    frame.to_json(tmp_path / "t.json", **how)
    assert content(load(tmp_path / "t.json")) == clean


def test_label_studios_full_export(rows, clean, content, tmp_path):
    def results(**choices):
        return [{"from_name": k, "value": {"choices": [v]}} for k, v in choices.items()]

    tasks = [
        {
            "data": {"image": f"/data/local-files/?d={quote(image)}", "split": split},
            "annotations": [
                {"result": results(color=colour, object=shape)},
                {"result": results(color="pink"), "was_cancelled": True},
            ],
        }
        for image, colour, shape, split in rows
    ]
    (tmp_path / "t.json").write_text(json.dumps(tasks, indent=2))
    assert content(load(tmp_path / "t.json")) == clean


def test_dataframes_and_hugging_face_datasets(rows, clean, content, tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")

    def read(data):
        return content(czsl.load_dataset(czsl.resolve(data=data).config.data))

    frame = pd.DataFrame(rows, columns=["image", "color", "object", "split"])
    monkeypatch.chdir(Path(rows[0][0]).parent)
    assert read(frame.assign(image=[Path(row[0]).name for row in rows])) == clean
    assert read(frame.assign(image=[Image.open(row[0]) for row in rows]))[3:] == clean[3:]
    frame["image"] = [{"bytes": Path(image).read_bytes(), "path": None} for image in frame.image]
    whole = datasets.Dataset.from_pandas(frame).cast_column("image", datasets.Image())
    whole = whole.class_encode_column("color").shuffle(0)
    splits = {
        name: whole.select([i for i, own in enumerate(whole["split"]) if own == name[: len(own)]])
        for name in ("train", "validation", "test")
    }
    parts = datasets.DatasetDict(splits).remove_columns("split")
    assert read(whole) == read(parts) == clean
    for name, part in parts.items():
        part.to_parquet(tmp_path / "data" / f"{name}-00000-of-00001.parquet")
    assert read(tmp_path) == clean
    with pytest.raises(UserError, match="type set"):
        read({1})


@pytest.mark.parametrize("shop", ["shopify", "woocommerce"])
def test_a_variant_takes_its_products_type_and_stays_with_it(shop, rows, tmp_path, caplog):
    table, expected = [], {}
    for number, (image, colour, *_) in enumerate(rows):
        product, kind, first = f"p{number // 2}", f"type{number // 2 % 5}", not number % 2
        expected[image] = colour, kind, product
        names, values = ["Color", "Size"], [colour, "M"]
        if product == "p3":
            names, values = names[::-1], values[::-1]
        if shop == "shopify":
            kind, names = (kind, names) if first else ("", ["", ""])
            table.append([product, kind, *names, *values, image])
        else:
            table += [[number, product, "", kind, *names, "a, b", "S, M", ""]] * first
            parent = product if first else f"id:{number - 1}"
            table.append([100 + number, "", parent, "", *names, *values, image])
    header, value = "Handle,Type,Option1 Name,Option2 Name,Option1 Value,Option2 Value", -2
    if shop == "woocommerce":
        header = "ID,SKU,Parent,Type,Attribute 1 name,Attribute 2 name"
        header += ",Attribute 1 value(s),Attribute 2 value(s)"
    path = write(tmp_path / "t.csv", f"{header},Image", table)
    data = load(path, attribute_column=header.split(",")[value], object_column="Type")
    assert "'color' for most products" in caplog.text and len(data.images) == len(rows)
    sides = {}
    for image, (a, o), split in zip(data.images, data.labels, data.splits, strict=True):
        assert (data.attributes[a], data.objects[o]) == expected[image][:2]
        assert sides.setdefault(expected[image][2], split) == split


@pytest.mark.parametrize(("form", "first"), [("{a}_{o}", False), ("{o}___{a}", True)])
def test_one_name_holds_both_words(form, first, rows, clean, content, tmp_path):
    table = [[image, form.format(a=a, o=o), split] for image, a, o, split in rows]
    path = write(tmp_path / "t.csv", "image,label,split", [*table, [rows[0][0], "N/A", "train"]])
    assert content(load(path, label_column="label", object_first=first)) == clean
    with pytest.raises(UserError, match="--label-column"):
        load(path)
    for image, label, split in [*table, (rows[0][0], "Unlabelled", "test")]:
        copied(image, tmp_path / "f" / split / label / Path(image).name)
    data = load(tmp_path / "f", object_first=first)
    assert content(data) == clean and sum(data.left_out.values()) == 1


@pytest.mark.parametrize(("lacking", "kept"), [("val", "test"), ("test", "val")])
def test_a_lacking_split_is_drawn_from_train(lacking, kept, rows, write_table):
    data = load(write_table([[*r[:3], "train" if r[3] == lacking else r[3]] for r in rows]))
    assert {data.images[i] for i in data.ids(kept)} == {r[0] for r in rows if r[3] == kept}
    drawn = data.labels[data.ids(lacking)]
    unseen = set(map(tuple, drawn[~data.is_seen(drawn)]))
    assert unseen and unseen.isdisjoint(map(tuple, data.pairs[kept]))


def test_a_split_in_paths_that_has_no_unseen_pair_gives_way(rows, tmp_path, caplog):
    table = [
        [copied(row[0], tmp_path / split / Path(row[0]).name), *row[1:3]]
        for split in ("train", "val", "test")
        for row in rows
    ]
    assert inspect_data(write(tmp_path / "t.csv", "image,attr,obj", table))["split"] == "drawn"
    assert "cannot be used" in caplog.text


def test_spellings_of_no_label(rows, write_table, czsl_data):
    for row, label in zip(rows[-4:], ["NA", "n/a", "None", "tbd"], strict=True):
        row[1] = label
    path = write_table(rows)
    for flags, count in ([], 2), (["--missing", "None,TBD"], 2), (["--missing", ""], 0):
        report = czsl_data("inspect", path, *flags, "--json")
        assert sum(report.get("partial_images", {}).values()) == count
        assert sum(report["images"].values()) == len(rows) - count
    assert [each["label"] for each in report["empty_labels"]] == ["None", "tbd"]
    assert "attribute: the column 'attribute'" in czsl_data("inspect", path)


def test_extra_cells_are_read_only_where_no_label_has_shifted(rows, write_table, clean, content):
    table = [[*row, "a name"] for row in rows]
    table[3].append(" pack of 3")
    assert content(load(write_table(table, "image,attr,obj,split,title"))) == clean
    shifted = [[row[0], "a name", *row[1:], "x"] for row in rows]
    shifted[3].insert(2, "pack of 3")
    with pytest.raises(UserError, match=r"row 5: .*'pack of 3' may have shifted"):
        load(write_table(shifted, "image,title,attr,obj,split,more"))


def test_labels_that_differ_in_case_folding_are_one(rows, write_table):
    spelt = iter(["WEISS", *["Weiß"] * 99])
    table = [[r[0], next(spelt) if r[1] == "red" else r[1], *r[2:]] for r in rows]
    assert {"Weiß", "WEISS"} & {*load(write_table(table)).attributes} == {"Weiß"}


def test_real_words_are_no_misspellings(photo, write_table, tmp_path):
    names = ["house", "horse", "hosue", "shirts", "shorts", "shirt", "grey", "gray"]
    table = [[photo(tmp_path / f"{name}.png").name, "red", name, "train"] for name in names]
    found = [{*each["labels"]} for each in inspect_data(write_table(table))["similar_labels"]]
    assert {"house", "horse"} not in found and {"shirts", "shorts"} not in found
    assert all(two in found for two in ({"house", "hosue"}, {"shirt", "shirts"}, {"grey", "gray"}))


def test_numbers_as_labels_get_a_warning(rows, write_table, caplog):
    ids = {name: str(i) for i, name in enumerate({row[1] for row in rows})}
    load(write_table([[row[0], ids[row[1]], *row[2:]] for row in rows]))
    assert "attributes are numbers" in caplog.text
