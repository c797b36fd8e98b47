import shutil
from pathlib import Path

import pytest

from czsl_core.common.errors import UserError
from czsl_core.data import demo
from czsl_core.data.data_format import DataSettings
from czsl_core.data.dataset import SPLITS
from czsl_core.data.loading import load_dataset


def load(path, **settings):
    return load_dataset(DataSettings(path=path, **settings))


def test_each_photo_keeps_its_labels_and_split(shapes, rows):
    dataset = load(shapes)
    found = [
        [dataset.path(row).as_posix(), dataset.attributes[a], dataset.objects[o], SPLITS[split]]
        for row, ((a, o), split) in enumerate(zip(dataset.labels, dataset.splits, strict=True))
    ]
    assert sorted(found) == sorted(rows)


def test_a_drawn_split_depends_on_neither_format_nor_order_nor_file_names(
    rows, write_table, tmp_path, content
):
    for number, (image, attribute, thing, _) in enumerate(rows):
        folder = tmp_path / "folders" / f"{attribute.title()}_{thing}"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder / f"{-number}.png")
    expected = content(load(write_table(rows), resplit=True))
    unsplit = write_table([row[:3] for row in reversed(rows)], "image,attribute,object")
    assert content(load(unsplit)) == expected
    assert content(load(tmp_path / "folders")) == expected


def test_copies_and_groups_stay_on_one_side(write_table, photo, tmp_path):
    rows = []
    for number in range(48):
        labels = [f"a{number % 4}", f"o{number // 4 % 4}"]
        front, back = (photo(tmp_path / f"{number}-{view}.png") for view in ("front", "back"))
        copy = Path(shutil.copy(back, tmp_path / f"{number}-copy.png"))
        rows += [[front.name, *labels, f"P{number}"], [back.name, *labels, f"p{number}"]]
        rows.append([copy.name, *labels, ""])
    dataset = load(write_table(rows, "image,attribute,object,product"), group_column="product")
    products = [image.split("-")[0] for image in dataset.images]
    assert len(set(zip(products, dataset.splits, strict=True))) == 48


def test_spellings_of_one_label_are_merged_under_the_commonest(rows, write_table):
    spellings = iter(["navy_blue", "NAVY  BLUE"])
    rows = [[i, next(spellings, "Navy Blue") if a == "blue" else a, *r] for i, a, *r in rows]
    attributes = load(write_table(rows)).attributes
    assert attributes == ("green", "Navy Blue", "orange", "purple", "red", "yellow")


def test_bad_photos_are_listed_and_can_be_skipped(rows, write_table, tmp_path):
    (tmp_path / "empty.jpg").touch()
    bad = [[name, "red", "circle", "train"] for name in ("empty.jpg", "gone.jpg")]
    path = write_table(rows + bad)
    with pytest.raises(UserError, match=r"(?s)2 of 62.*empty\.jpg.*gone\.jpg.*--skip-bad-photos"):
        load(path)
    dataset = load(path, skip_bad_photos=True)
    assert (len(dataset.images), dataset.left_out) == (60, {"with a bad photo": 2})


def test_a_split_without_an_unseen_pair_is_refused(rows, write_table):
    rows = [[i, a, o, "train" if (a, o) in demo.UNSEEN["val"] else s] for i, a, o, s in rows]
    with pytest.raises(UserError, match=r"val split has no unseen pair.*--resplit"):
        load(write_table(rows))


def test_too_many_pairs_are_refused_before_any_photo_is_looked_for(write_table):
    path = write_table([[f"{n}.jpg", f"a{n}", f"o{n}", "train"] for n in range(2237)])
    with pytest.raises(UserError, match="2,237 objects, and the limit is 5,000,000 pairs"):
        load(path)


def test_a_misspelt_path_gets_the_nearest(shapes):
    with pytest.raises(UserError, match=r"Did you mean 'labels\.csv'"):
        load(shapes.with_name("lables.csv"))


def test_without_data_the_demo_set_is_used_and_drawn_again_when_damaged(caplog, content):
    caplog.set_level("INFO")
    dataset = load(None)
    assert "built-in demo set" in caplog.text
    assert [len(dataset.ids(split)) for split in dataset.pairs] == [360, 120, 120]
    assert [len(pairs) for pairs in dataset.pairs.values()] == [23, 26, 27]
    dataset.path(0).unlink()
    assert content(load("demo")) == content(dataset)
