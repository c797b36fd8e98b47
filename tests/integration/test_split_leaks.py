"""A photo, its copies and its product's other photos share one split, in every command."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

import czsl_core
import czsl_data
import czsl_tools
from czsl_core import RunFolder, UserError
from czsl_data.audit import auditing
from kit import train
from shop import load, other_views, products, read, saved_again, splits, write


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return products(tmp_path_factory.mktemp("products"))


@pytest.fixture(scope="module")
def run(rows, tmp_path_factory):
    place = tmp_path_factory.mktemp("first")
    return train(place / "run", data=write(place / "a.csv", rows), epochs=1)


@pytest.fixture
def trained(rows, run):
    return [row for row in rows if splits(run)[row["image"]] == "train"]


def follow(run, rows, place, **flags):
    data = write(place / "next.csv", rows)
    return czsl_core.run(start_from=run.path, data=data, out=place / "next", epochs=0, **flags)


def divided(rows, sides, key="sku"):
    return len({(row[key], sides[row["image"]]) for row in rows}) - len({row[key] for row in rows})


@pytest.mark.parametrize("title", ["sku", "Handle", "Product ID", "item_id", "Parent ASIN"])
def test_a_column_of_product_ids_is_grouped_by_unasked(title, rows, tmp_path, caplog):
    views = rows + other_views(rows, tmp_path)
    named = [{title if key == "sku" else key: cell for key, cell in row.items()} for row in views]
    with caplog.at_level("INFO"):
        assert not divided(views, splits(load(write(tmp_path / "t.csv", named))))
    assert f"share a value of '{title}'" in caplog.text
    assert divided(views, splits(load(tmp_path / "t.csv", group_column="none")))


def test_ids_of_two_kinds_and_spellings_of_no_id_group_nothing(rows, tmp_path):
    plain = splits(load(write(tmp_path / "a.csv", rows)))
    table = [r | {"sku": n, "product_id": n + 1, "ean": "N/A"} for n, r in enumerate(rows)]
    assert splits(load(write(tmp_path / "b.csv", table))) == plain


def test_a_given_split_does_not_divide_a_product(rows, run, trained, tmp_path):
    table = [row | {"split": splits(run)[row["image"]]} for row in rows]
    views = [row | {"split": "test"} for row in other_views(trained[:9], tmp_path)]
    sides = splits(load(write(tmp_path / "t.csv", table + views)))
    assert sides == splits(run) | {row["image"]: "train" for row in views}


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_mirror_image_is_a_copy(suffix, rows, tmp_path):
    table = []
    for row in rows:
        for name, change in (("own", Image.Image.copy), ("mirror", ImageOps.mirror)):
            path = tmp_path / f"{row['sku']}{name}.{suffix}"
            change(Image.open(row["image"])).save(path)
            table.append(row | {"image": str(path)})
    assert not divided(table, splits(load(write(tmp_path / "t.csv", table), group_column="none")))


def test_new_views_and_copies_follow_photos_that_have_left(run, trained, tmp_path):
    new = other_views(trained, tmp_path / "views") + saved_again(trained, tmp_path / "copies")
    held_out = [row for row in read(run.settings.config.data.path) if row not in trained]
    second = follow(run, held_out + new[::2], tmp_path, overrides={"data.earlier_photos": "leave"})
    (tmp_path / "third").mkdir()
    third = follow(second, new[1::2], tmp_path / "third")
    assert {splits(third)[row["image"]] for row in new} == {"train"}


@pytest.mark.parametrize("format_2", [False, True])
def test_a_catalogue_that_is_saved_again_in_place_keeps_its_split(format_2, tmp_path, caplog):
    rows = [row | {"sku": ""} for row in products(tmp_path / "photos")]
    first = train(tmp_path / "run", data=write(tmp_path / "a.csv", rows), epochs=0)
    if format_2:
        info = json.loads((first.path / "run.json").read_text())
        del info["checksums"]["thumbnails.safetensors"]
        (first.path / "run.json").write_text(json.dumps(info | {"format": 2}))
        (first.path / "thumbnails.safetensors").unlink()
    for row in rows:
        Image.open(row["image"]).save(row["image"], quality=80)
    assert splits(follow(first, rows, tmp_path)) == splits(first)


def test_photos_that_a_run_knows_are_not_scored_as_new(run, trained, tmp_path):
    known = other_views(trained[:9], tmp_path / "views") + saved_again(trained[9:], tmp_path / "c")
    new = products(tmp_path / "new", 1, 5000)
    data = write(tmp_path / "t.csv", [*known, *new, trained[0]])
    metrics = run.evaluate(data)
    assert sum(metrics["test"]["open"]["photos"].values()) == len(new)
    assert list(metrics["left_out"].values()) == [len(known) + 1]
    assert czsl_tools.compare_on_data([run.path], data)["photos"] == len(new)
    with pytest.raises(UserError, match="trained on all these"):
        run.evaluate(write(tmp_path / "known.csv", known))


def test_a_named_group_column_outlasts_another_kind_of_table(rows, tmp_path):
    rows = [{"family" if key == "sku" else key: cell for key, cell in r.items()} for r in rows]
    first = train(
        tmp_path / "a", data=write(tmp_path / "a.csv", rows), group_column="family", epochs=0
    )
    views = other_views(rows, tmp_path / "views")
    data = tmp_path / "views.json"
    data.write_text(json.dumps(views))
    second = czsl_core.run(start_from=first.path, data=data, out=tmp_path / "b")
    assert not divided(rows + views, splits(second), "family")


@pytest.mark.parametrize("new_photos", [0, 20])
def test_a_trained_pair_stays_seen_when_its_photos_leave(new_photos, rows, run, trained, tmp_path):
    pair = trained[0]["colour"], trained[0]["type"]
    gone = [row for row in trained if (row["colour"], row["type"]) == pair]
    new = other_views([gone[0] | {"sku": f"n{n}"} for n in range(new_photos)], tmp_path)
    second = follow(run, [row for row in rows if row not in gone] + new, tmp_path)
    data = RunFolder(second.path).dataset
    assert data.is_seen(np.array([[data.attributes.index(pair[0]), data.objects.index(pair[1])]]))
    assert sum(splits(second)[row["image"]] == "train" for row in new) >= 0.7 * new_photos


def test_an_audit_keeps_groups_in_one_fold_and_in_its_sheet(rows, tmp_path, monkeypatch):
    views = rows + other_views(rows, tmp_path / "views")
    run = train(tmp_path / "run", data=write(tmp_path / "a.csv", views), epochs=1)
    shutil.move(tmp_path / "a.csv", tmp_path / "elsewhere.csv")
    skus, folds, real = {row["image"]: row["sku"] for row in views}, [], auditing._trained_on

    def spy(run, dataset):
        folds.append([skus[str(dataset.path(row))] for row in dataset.ids("train")])
        return real(run, dataset)

    monkeypatch.setattr(auditing, "_trained_on", spy)
    czsl_data.audit_labels(run.path, csv=tmp_path / "sheet.csv", folds=2)
    assert set(folds[0]).isdisjoint(folds[1]) and len(folds[0]) + len(folds[1]) == len(views)
    data = load(tmp_path / "sheet.csv", split_of=run.path)
    assert len(set(data.groups)) == len(rows)


def in_every_colour(rows, prefix="p"):
    """The rows as products, each of which has one photo of each colour."""
    each = len(rows) // 4
    return [row | {"sku": f"{prefix}{number % each}"} for number, row in enumerate(rows)]


def assert_whole_and_compositional(rows, data):
    sides = splits(data)
    assert not divided([row for row in rows if row["image"] in sides], sides)
    for split in czsl_core.SPLITS[1:]:
        if len(data.ids(split)):
            assert set(data.is_seen(data.labels[data.ids(split)])) == {True, False}
    assert data.absent_from_training() == ([], [])


@pytest.mark.parametrize("colours", [2, 4])
@pytest.mark.parametrize("columns", [("colour",), ("colour", "finish")])
def test_products_that_come_in_every_colour_are_split_whole(colours, columns, rows, tmp_path):
    table = in_every_colour(rows)[: colours * len(rows) // 4]
    each = len(rows) // 4  # Every product comes in both finishes too.
    table = [row | {"finish": f"f{(n + n // each) % 2}"} for n, row in enumerate(table)]
    data = load(write(tmp_path / "t.csv", table), attribute_columns=columns)
    assert_whole_and_compositional(table, data)
    assert len(splits(data)) + sum(data.left_out.values()) == len(table)
    folds = czsl_data.fold_datasets(data, czsl_core.DataSettings(), 2)
    assert len(folds) == 2 or colours == 2
    for fold in folds:
        assert_whole_and_compositional(table, fold)


def test_a_run_on_such_products_is_scored_again_and_followed(rows, tmp_path):
    table = in_every_colour(rows)
    first = train(tmp_path / "run", data=write(tmp_path / "a.csv", table), epochs=0)
    again = first.evaluate(tmp_path / "a.csv")["test"]["open"]
    assert again["photos"] == first.metrics["test"]["open"]["photos"]
    table += in_every_colour(products(tmp_path / "new", 4, 5000), "new")
    data = load(write(tmp_path / "b.csv", table), split_of=first.path)
    assert_whole_and_compositional(table, data)
    assert splits(data).items() > splits(first).items()
