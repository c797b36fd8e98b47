"""Rows with only an attribute or only an object: which are read, and which of them may train."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from czsl_core import DataSettings
from czsl_core.data.stored_split import as_json, from_json
from czsl_data import fold_datasets, inspect_data, split_data, with_training_rows
from kit import czsl
from partly_labelled import partial_rows, row_of, trained, whole_rows
from shop import load, other_views, products, saved_again, splits, write

FOUR = {"p0", "p1", "p2", "p3"}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return whole_rows(tmp_path_factory.mktemp("shop"))


def named(dataset):
    """Each partial row, as its photo's name and its label."""
    rows = zip(dataset.partial.images, dataset.partial.labels.tolist(), strict=True)
    return sorted(
        (Path(image).stem, dataset.attributes[a] if a >= 0 else dataset.objects[o])
        for image, (a, o) in rows
    )


def test_a_row_waits_if_it_could_be_of_a_held_out_pair(whole, tmp_path):
    unlabelled = row_of(tmp_path, 9, "red", "bag") | {"colour": "", "type": ""}
    data = load(write(tmp_path / "t.csv", [*whole, *partial_rows(tmp_path), unlabelled]))
    labels = ["blue", "gold", "shoe", "coat", "red", "hat"]
    assert named(data) == [(f"p{number}", label) for number, label in enumerate(labels)]
    assert trained(data) == FOUR
    assert len(data.images) == len(whole) and data.labels.min() == 0
    assert data.left_out == {"without an attribute or an object": 1}
    assert as_json(from_json(as_json(data))) == as_json(data)


def test_a_row_waits_if_its_copy_or_group_is_held_out_or_its_own_split_says_so(whole, tmp_path):
    shoes = {row["split"]: row for row in whole if (row["colour"], row["type"]) == ("blue", "shoe")}
    copies = saved_again([shoes["test"], shoes["train"]], tmp_path / "copies")
    rows = [
        *(row | {"colour": "", "split": "train"} for row in copies),
        row_of(tmp_path, 0, "blue", "shoe", "type", sku=shoes["val"]["sku"]),
        row_of(tmp_path, 1, "blue", "shoe", "type", sku=shoes["train"]["sku"]),
        row_of(tmp_path, 2, "blue", "shoe", "type", split="test"),
        row_of(tmp_path, 3, "blue", "shoe", "type", split=""),
    ]
    data = load(write(tmp_path / "t.csv", whole + rows))
    assert len(data.partial) == 6
    assert trained(data) == {"copy1", "p1"}


def test_the_split_of_the_whole_rows_is_the_same_without_them(tmp_path):
    rows = products(tmp_path / "photos")
    alone = load(write(tmp_path / "alone.csv", rows))
    # Each copy has another product's id, and so joins two groups.
    copies = saved_again(rows[:60], tmp_path / "copies")
    links = [copy | {"type": "", "sku": row["sku"]} for copy, row in zip(copies, rows[60:])]  # noqa: B905
    both = load(write(tmp_path / "both.csv", links + rows))
    assert len(both.partial) == 60
    assert splits(both) == splits(alone)
    assert (both.digests, both.groups) == (alone.digests, alone.groups)


def test_no_fold_trains_on_what_it_or_the_run_holds_out(whole, tmp_path):
    views = [row | {"colour": "", "split": "train"} for row in other_views(whole, tmp_path)]
    data = load(write(tmp_path / "t.csv", whole + views))
    whole_of = {Path(view["image"]).stem: row for view, row in zip(views, whole, strict=True)}
    folds = fold_datasets(data, DataSettings(), 4)
    assert len(folds) == 4 and any(map(trained, folds))
    for fold in folds:
        unseen = fold.pairs["val"][~fold.is_seen(fold.pairs["val"])]
        held_out_types = {fold.objects[object_] for object_ in unseen[:, 1]}
        split_of = splits(fold)
        assert trained(fold) == {
            name
            for name in trained(data)
            if split_of[whole_of[name]["image"]] == "train"
            if whole_of[name]["type"] not in held_out_types
        }
    assert trained(with_training_rows(data, np.arange(len(data.images)))) == trained(data)


def test_a_row_that_cannot_be_used_is_counted_and_stops_nothing(whole, tmp_path):
    (tmp_path / "broken.jpg").write_text("no photo")
    shutil.copy(whole[0]["image"], tmp_path / "same.jpg")
    good = row_of(tmp_path, 0, "blue", "bag", "colour")
    rows = [
        good | {"colour": " BLUE", "type": "n/a"},
        good | {"image": str(tmp_path / "absent.jpg"), "sku": "a"},
        good | {"image": str(tmp_path / "broken.jpg"), "sku": "b"},
        good | {"image": str(tmp_path / "same.jpg"), "sku": "c"},
        row_of(tmp_path, 1, "blue", "bag", "colour") | {"colour": "violet"},
    ]
    data = load(write(tmp_path / "t.csv", whole + rows), missing=("n/a",))
    assert named(data) == [("p0", "blue")] and "violet" not in data.attributes
    assert data.left_out == {
        "with one label and a bad photo": 2,
        "with one label, whose file is also fully labelled": 1,
        "with one label, which no fully labelled photo has": 1,
    }


def test_with_several_columns_a_photo_has_a_row_for_each_label(whole, tmp_path):
    def sized(row, size):
        return row | {"size": size}

    rows = [sized(row, "big" if row["colour"] == "blue" else "small") for row in whole]
    rows += [
        sized(row_of(tmp_path, 0, "blue", "bag", "colour"), "big"),
        sized(row_of(tmp_path, 1, "blue", "coat", "type"), ""),
        sized(row_of(tmp_path, 2, "blue", "coat"), ""),
        sized(row_of(tmp_path, 3, "red", "coat", "colour"), "big"),
    ]
    data = load(write(tmp_path / "t.csv", rows), attribute_columns=("colour", "size"))
    expected = [("p0", "big"), ("p0", "blue"), ("p1", "coat"), ("p3", "big"), ("p3", "red")]
    assert named(data) == expected
    assert [Path(image).stem for image in data.images].count("p2") == 1
    assert trained(data) == {"p0", "p1"}
    assert not data.left_out


def test_in_a_shops_export_a_row_is_partial_only_if_its_product_cannot_complete_it(tmp_path):
    def line(handle, type_, colour, image):
        option = "Color" if colour else ""
        cells = handle, type_, option, colour, image
        titles = "Handle", "Type", "Option1 Name", "Option1 Value", "Image Src"
        return dict(zip(titles, cells, strict=True))

    rows = products(tmp_path / "photos")
    lines = [line(row["sku"], row["type"], row["colour"], row["image"]) for row in rows]
    images = [row_of(tmp_path, number, "red", "bag")["image"] for number in range(5)]
    lines += [
        line("two-colours", "bag", "red", images[0]),
        line("two-colours", "", "blue", images[1]) | {"Option1 Name": ""},
        line("two-colours", "", "", images[2]),
        line("no-type", "", "red", images[3]),
        line("no-colour", "bag", "", images[4]) | {"Option1 Name": "Size", "Option1 Value": "L"},
    ]
    data = load(write(tmp_path / "t.csv", lines), image_column="Image Src")
    assert named(data) == [("p2", "bag"), ("p3", "red"), ("p4", "bag")]
    assert set(images[:2]) <= set(splits(data)) and not data.left_out
    variant = data.digests[list(splits(data)).index(images[0])]
    gallery = data.partial.digests[[Path(each).stem for each in data.partial.images].index("p2")]
    assert data.partial.groups[gallery] == data.partial.groups[variant]


def test_a_box_with_one_label_is_cut_out(whole, tmp_path):
    rows = [row | {"box": "0 0 32 32"} for row in whole]
    rows.append(row_of(tmp_path, 0, "blue", "bag", "colour", box="0 0 20 10"))
    data = load(write(tmp_path / "t.csv", rows), box_column="box")
    with Image.open(data.root / data.partial.images[0]) as crop:
        assert crop.size == (20, 10)


def test_inspect_says_them_and_split_keeps_them(whole, tmp_path):
    grouped = row_of(tmp_path, 6, "blue", "shoe", "type", sku=whole[0]["sku"])
    table = write(tmp_path / "t.csv", [*whole, *partial_rows(tmp_path), grouped])
    counts = {"train": 4, "waiting": 3}
    assert inspect_data(table)["partial_images"] == counts
    assert "4 train, and 3 wait for `czsl refit`" in czsl("data", "inspect", table).stdout
    assert split_data(table, tmp_path / "out")["partial_images"] == counts
    before = load(table)
    after = load(tmp_path / "out")
    assert after.partial.digests == before.partial.digests
    assert after.partial.labels.tolist() == before.partial.labels.tolist()
    assert after.partial_trains.tolist() == before.partial_trains.tolist()
    assert not after.left_out
