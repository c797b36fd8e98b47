"""A stored run's split is the truth: on a resume, and for a run that is given as the recipe."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest
import tomli_w

import czsl_core
from czsl_core import RunFolder, UserError
from czsl_core.data.provider import data_provider
from czsl_data.splits import drawing
from kit import after_first_epoch, train
from shop import other_views, products, read, write

QUICK = {"train.calibration_folds": 0, "train.min_steps": 0}
STORED = Path(__file__).parents[1] / "stored"


def shop(folder, change=list, each=4, seed=0):
    """Write a table with relative paths. `change` gets its rows, and returns those to write."""
    rows = change(products(folder / "photos", each, seed))
    rows = [row | {"image": Path(row["image"]).relative_to(folder).as_posix()} for row in rows]
    return write(folder / "labels.csv", rows)


def stop():
    raise UserError("Stopped.")


def stopped(start, out):
    with after_first_epoch(stop), pytest.raises(UserError, match="Stopped"):
        start(out)
    return RunFolder(out)


def resume(folder, **flags):
    return RunFolder(czsl_core.run(out=folder.path, resume=True, **flags).path)


def reopen(run, table, **changes):
    settings = run.settings.config.data.model_copy(update={"path": table, **changes})
    return data_provider().reopen(RunFolder(run.path), settings)


def outcome(path):
    """All that a run leaves and that does not depend on where its photos are."""
    folder = RunFolder(path)
    files = ("metrics.json", "weights.safetensors", "thumbnails.safetensors")
    return [(path / name).read_bytes() for name in files], folder.read("split.json") | {"root": ""}


def split_by_digest(run):
    dataset = RunFolder(run.path).dataset
    return dict(zip(dataset.digests, dataset.splits.tolist(), strict=True))


def in_every_colour(rows):
    """Products with a photo of each colour, some without an id. Their split sets photos aside."""
    each = len(rows) // 4
    return [row | {"sku": f"p{n % each}" if n % each != 9 else ""} for n, row in enumerate(rows)]


def with_a_bad_photo(rows):
    Path(rows[0]["image"]).write_bytes(b"")
    return rows


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    place = tmp_path_factory.mktemp("drawn")
    return train(place / "run", None, QUICK, data=shop(place), epochs=1)


@pytest.fixture(scope="module")
def given(drawn, tmp_path_factory):
    """A run on a table with a split column, and with absolute paths."""
    place = tmp_path_factory.mktemp("given")
    dataset = RunFolder(drawn.path).dataset
    split_of = dict(zip(dataset.images, dataset.splits, strict=True))
    rows = [
        row
        | {"image": dataset.root / row["image"], "split": czsl_core.SPLITS[split_of[row["image"]]]}
        for row in read(drawn.settings.config.data.path)
    ]
    return train(place / "run", None, QUICK, data=write(place / "labels.csv", rows), epochs=0)


@pytest.mark.parametrize("change", [list, in_every_colour, with_a_bad_photo])
def test_a_run_whose_data_has_moved_ends_as_an_unbroken_one(change, tmp_path, monkeypatch):
    table = shop(tmp_path / "old", change, each=8)

    def start(out):
        return train(out, None, QUICK, data=table, skip_bad_photos=True)

    start(tmp_path / "whole")
    folder = stopped(start, tmp_path / "run")
    assert folder.dataset.is_drawn and bool(folder.dataset.left_out) == (change is not list)
    assert (() in folder.dataset.group_names.values()) == (change is in_every_colour)
    moved = shutil.move(table.parent, tmp_path / "new")
    monkeypatch.delattr(drawing, "Draft")
    assert resume(folder, data=moved / "labels.csv").dataset.root == moved
    assert outcome(folder.path) == outcome(tmp_path / "whole")


@pytest.mark.parametrize("earlier_photos", ["auto", "leave"])
def test_a_run_from_another_resumes_when_that_is_gone(earlier_photos, drawn, tmp_path):
    earlier = shutil.copytree(drawn.path, tmp_path / "earlier")
    table = shop(tmp_path, each=3, seed=500)

    def start(out):
        overrides = {"data.earlier_photos": earlier_photos}
        return czsl_core.run(start_from=earlier, data=table, out=out, epochs=2, overrides=overrides)

    start(tmp_path / "whole")
    folder = stopped(start, tmp_path / "run")
    assert len(folder.dataset.images) == 48 + (64 if earlier_photos == "auto" else 0)
    shutil.rmtree(earlier)
    resume(folder)
    assert outcome(folder.path) == outcome(tmp_path / "whole")


def test_a_refit_resumes_after_its_data_has_moved(tmp_path):
    table = shop(tmp_path / "old")
    source = train(tmp_path / "source", None, QUICK | {"train.keep": "last"}, data=table)
    czsl_core.refit(source.path, tmp_path / "whole")
    folder = stopped(lambda out: czsl_core.refit(source.path, out), tmp_path / "run")
    moved = shutil.move(table.parent, tmp_path / "new")
    resume(folder, data=moved / "labels.csv")
    assert outcome(folder.path)[0] == outcome(tmp_path / "whole")[0]


def test_renamed_photos_are_found_by_their_content(drawn, tmp_path):
    stored = RunFolder(drawn.path).dataset
    rows = read(drawn.settings.config.data.path)
    for row in rows:
        row["image"] = shutil.copy(stored.root / row["image"], tmp_path / f"{row['sku']}.jpg").name
    found = reopen(drawn, write(tmp_path / "labels.csv", rows[::-1]))
    assert (found.digests, found.splits.tolist()) == (stored.digests, stored.splits.tolist())
    assert found.path(0) == tmp_path / f"s{Path(stored.images[0]).stem}.jpg"


def test_changed_data_is_refused_with_the_names_of_files(given, tmp_path):
    first, *rest = read(given.settings.config.data.path)
    [new] = other_views([first], tmp_path)
    other_split = "val" if first["split"] == "train" else "train"
    unsplit = [{k: v for k, v in row.items() if k != "split"} for row in (first, *rest)]
    cases = {
        r"1 photos that the run lacks \(.*10000.jpg\)": [first, new, *rest],
        r"without 1 \(.*/0.jpg\)": rest,
        r"other labels for 1 .*/0.jpg\)": [first | {"colour": "pink"}, *rest],
        r"another split for 1 .*/0.jpg\)": [first | {"split": other_split}, *rest],
        "no split": unsplit,
    }
    for message, rows in cases.items():
        with pytest.raises(UserError, match=f"The data has changed.*{message}"):
            czsl_core.run(out=given.path, resume=True, data=write(tmp_path / "t.csv", rows))
    czsl_core.run(out=given.path, resume=True, data=write(tmp_path / "t.csv", [*rest, first]))


def test_a_split_that_czsl_completed_or_followed_is_no_change(given, tmp_path):
    rows = read(given.settings.config.data.path)
    two_way = [row | {"split": row["split"].replace("val", "train")} for row in rows]
    table = write(tmp_path / "two.csv", two_way)
    assert reopen(train(tmp_path / "two", None, QUICK, data=table, epochs=0), table).is_drawn

    # The earlier run overrules the table for its own photos, and not for new ones.
    new = other_views([row | {"sku": ""} for row in rows[:2]], tmp_path)
    table = write(tmp_path / "next.csv", [row | {"split": "test"} for row in rows + new])
    later = czsl_core.run(start_from=given.path, data=table, out=tmp_path / "next", epochs=0)
    reopen(later, table)
    with pytest.raises(UserError, match="without 1"):
        reopen(later, write(tmp_path / "fewer.csv", read(table)[1:]))
    write(table, [*read(table)[:-1], new[-1] | {"split": "val"}])
    with pytest.raises(UserError, match="another split for 1"):
        reopen(later, table)


@pytest.fixture
def old_run(drawn, tmp_path):
    """A run of format 2, whose split today's rules would not draw or keep.

    Its table has one product with a photo in training and one in test.
    """
    dataset = RunFolder(drawn.path).dataset
    shutil.copytree(dataset.root / "photos", tmp_path / "old" / "photos")
    table = shutil.copy(drawn.settings.config.data.path, tmp_path / "old" / "labels.csv")
    run = train(tmp_path / "old-run", None, QUICK, data=table, epochs=0, split_seed=7)
    dataset = RunFolder(run.path).dataset
    product = {dataset.images[dataset.ids(split)[0]] for split in ("train", "test")}
    write(table, [row | {"sku": "x"} if row["image"] in product else row for row in read(table)])

    info = json.loads((run.path / "run.json").read_text())
    for key in ("rules", "retired_settings"):
        del info[key]
    del info["checksums"]["thumbnails.safetensors"]
    (run.path / "thumbnails.safetensors").unlink()
    info["settings"] |= {"data.version": 2, "data.split_seed": 0}
    (run.path / "run.json").write_text(json.dumps(info | {"format": 2}))
    recipe = tomllib.loads(run.settings.to_toml())
    recipe["data"] |= {"version": 2, "split_seed": 0, "group_column": "none"}
    (run.path / "recipe.toml").write_text(tomli_w.dumps(recipe))
    return RunFolder(run.path)


def test_an_old_run_as_the_recipe_keeps_its_split(old_run, tmp_path, caplog):
    expected = split_by_digest(old_run)
    again = czsl_core.run(old_run.path, out=tmp_path / "again")
    assert split_by_digest(again) == expected and RunFolder(again.path).dataset.is_drawn
    assert "divides 1 groups" in caplog.text

    moved = shutil.move(tmp_path / "old", tmp_path / "new") / "labels.csv"
    assert split_by_digest(czsl_core.run(old_run.path, out=tmp_path / "a", data=moved)) == expected
    shutil.rmtree(old_run.path)
    assert split_by_digest(czsl_core.run(again.path, out=tmp_path / "b", data=moved)) == expected
    assert "other data" not in caplog.text


def test_other_data_or_other_flags_get_a_split_by_todays_rules(old_run, tmp_path):
    def split_of(**flags):
        return czsl_core.resolve(old_run.path, **flags)["data.split_of"]

    table = tmp_path / "old" / "labels.csv"
    fewer = write(table.with_name("fewer.csv"), read(table)[1:])
    assert split_of() == split_of(split_seed=0) == split_of(epochs=5) == old_run.path
    for flags in ({"split_seed": 1}, {"resplit": True}, {"group_column": "sku"}, {"data": fewer}):
        assert split_of(**flags) is None, flags
    old_run.recipe.write_text(
        old_run.recipe.read_text().replace("split_seed = 0", "split_seed = 3")
    )
    assert split_of() is None


def test_a_run_from_an_old_run_keeps_each_product_in_one_split(old_run, tmp_path):
    later = czsl_core.run(start_from=old_run.path, out=tmp_path / "later")
    before = split_by_digest(old_run)
    assert sum(split != before[digest] for digest, split in split_by_digest(later).items()) == 1


@pytest.mark.parametrize("run_format", [1, 2])
def test_a_stored_run_as_the_recipe_keeps_its_split(run_format, tmp_path):
    old = STORED / f"format-{run_format}" / "finished"
    flags = {
        "data": STORED / "format-1" / "photos" / "labels.csv",
        "backbone": f"timm:{STORED / 'format-1' / 'backbone'}",
    }
    again = czsl_core.run(old, out=tmp_path / "again", epochs=0, overrides=QUICK, **flags)
    assert again.settings["data.split_of"] == old
    assert split_by_digest(again) == split_by_digest(RunFolder(old))
