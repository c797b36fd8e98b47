from pathlib import Path

import pytest

from czsl_core.common.errors import UserError
from czsl_core.common.names import plain_name
from czsl_core.data.data_format import DataSettings
from czsl_data.loading.reading import read_records

PAIRS = [
    ("red", "hats"),
    ("red", "sports shoes"),
    ("navy blue", "hats"),
    ("navy blue", "sports shoes"),
]


@pytest.fixture
def read(tmp_path):
    def lay_out(folders, **settings):
        for folder in folders:
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / "1.JPG").touch()
        return read_records(DataSettings(path=tmp_path, **settings))

    return lay_out


@pytest.mark.parametrize("space", [" ", "_"])
@pytest.mark.parametrize("form", ["{} {}", "{}_{}", "{}+{}", "{}/{}", "unpacked/all/{} {}"])
def test_folder_names_give_their_pairs(read, form, space):
    folders = {form.format(a.replace(" ", space), o.replace(" ", space)): (a, o) for a, o in PAIRS}
    records = read(folders)
    labels = zip(map(plain_name, records.attributes), map(plain_name, records.objects), strict=True)
    assert dict(zip(records.images, labels, strict=True)) == {
        f"{folder}/1.JPG": pair for folder, pair in folders.items()
    }
    assert records.splits is None


@pytest.mark.parametrize("pair", ["red hats", "red/hats"])
def test_split_folders_give_the_split(read, pair):
    records = read(f"{split}/{pair}" for split in ("Train", "Validation", "test"))
    assert records.splits == ["train", "val", "test"]
    assert (set(records.attributes), set(records.objects)) == ({"red"}, {"hats"})


def test_an_attribute_may_be_spelt_like_a_split(read):
    assert read(["running/shoes", "training/shoes"]).attributes == ["running", "training"]


def test_system_files_are_ignored_and_loose_photos_are_counted(read, tmp_path):
    (tmp_path / "red hats").mkdir()
    for name in (".DS_Store", "Thumbs.db", "._1.JPG", "notes.txt"):
        (tmp_path / "red hats" / name).touch()
    records = read(["red hats", "blue hats", "__MACOSX/red hats", "."])
    assert records.images == ["blue hats/1.JPG", "red hats/1.JPG"]
    assert records.left_out == {"outside every pair's folder": 1, "files that are no photos": 1}


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["red hats", "light blue shoes"], r"'light\+blue shoes' or 'light blue\+shoes'"),
        (["red hats", "misc"], "do not name an attribute and an object: 'misc'"),
        (["red hats", "blue hats", "red shoes/old"], "Cannot tell the pair"),
        (["val/red hats", "test/red hats", "extra/red hats"], "beside them, extra"),
        (["train/red hats", "eval/red hats"], "beside them, eval"),
        (["."], "have no labels"),
        ([], "no photos"),
    ],
)
def test_an_unclear_layout_is_refused(read, folders, message):
    with pytest.raises(UserError, match=message):
        read(folders)


def test_a_group_column_is_refused_where_it_could_have_no_effect(read):
    with pytest.raises(UserError, match="--group-column is for a table"):
        read(["red hats", "blue hats"], group_column="product")


@pytest.mark.parametrize(
    "folder", ["#recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", "~snapshot", "lost+found"]
)
def test_a_file_servers_own_folders_hold_no_data(folder, photo, in_tmp_path):
    for name in ("red bag/1.png", f"{folder}/red bag/2.png", f"red bag/{folder}/3.png"):
        photo(Path("photos", name))
    assert list(read_records(DataSettings(path="photos")).images) == ["red bag/1.png"]
