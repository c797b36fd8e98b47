import subprocess
import sys

import pytest

from czsl_data.odd_labels import list_like, lookalikes


def test_clean_data_has_its_counts_and_no_faults(czsl_data, shapes):
    report = czsl_data("inspect", shapes, "--json")
    assert report["images"] == {"train": 36, "val": 12, "test": 12}
    assert (report["attributes"], report["objects"]) == (6, 5)
    assert report["unseen_pairs"] == {"train": 0, "val": 3, "test": 4}
    assert report["unseen_images"] == {"train": 0, "val": 6, "test": 6}
    assert "No faults found" in czsl_data("inspect", shapes)


def test_every_planted_fault_is_reported(czsl_data, rows, write_table, photo, tmp_path):
    (tmp_path / "empty.jpg").touch()
    trained = rows[-1]
    path = write_table(
        [
            *rows,
            ["gone.jpg", "red", "circle", "train"],
            ["empty.jpg", "red", "circle", "train"],
            [trained[0], "red", "square", "val"],
            [photo(tmp_path / "1.png").name, "yelow", "circle", "train"],
            [photo(tmp_path / "2.png").name, "Red/Blue", "[bold]:star:[/]", "test"],
            ["3.png", "", "circle", "train"],
            ["4.png", "", "", "train"],
        ]
    )
    report = czsl_data("inspect", path, "--json")
    assert report["missing_photos"] == ["gone.jpg"]
    assert [each["image"] for each in report["unreadable_photos"]] == ["empty.jpg"]
    (copies,) = report["shared_between_splits"]
    assert [(c["image"], c["split"]) for c in copies] == [(trained[0], s) for s in ("train", "val")]
    assert report["labelled_differently"] == [copies]
    assert report["absent_from_training"]["attributes"] == ["Red/Blue"]
    assert [each["labels"] for each in report["similar_labels"]] == [["yelow", "yellow"]]
    assert {"kind": "attribute", "label": "Red/Blue"} in report["list_labels"]
    assert report["left_out"] == {
        "without an attribute or an object": 1,
        "with one label and a bad photo": 1,
    }
    shown = czsl_data("inspect", path)
    for text in ("gone.jpg", "empty.jpg", "yelow (1)", "Red/Blue", "[bold]:star:[/]"):
        assert text in shown


def test_the_long_tail_and_divided_groups(czsl_data, write_table):
    counts = {"a": 1, "b": 2, "c": 3, "d": 6, "e": 8}
    rows = [[f"{a}{i}.jpg", a, "hat", "train", a] for a, n in counts.items() for i in range(n)]
    path = write_table([*rows, ["f.jpg", "b", "hat", "val", "B"]], "image,attr,obj,split,sku")
    report = czsl_data("inspect", path, "--group-column", "sku", "--json")
    tail = report["long_tail"]
    assert [tail[key] for key in ("fewest", "median", "most", "pairs_under_5")] == [1, 3, 8, 3]
    assert tail["percent_in_commonest_fifth"] == 38.1  # The photo of B has joined training.
    assert report["groups_between_splits"] == ["b"]
    assert "The test split has no photos." in report["obstacles"]


def test_data_that_cannot_be_split_is_still_inspected(czsl_data, photo, tmp_path):
    for folder in ("red hats", "blue shoes"):
        photo(tmp_path / folder / "1.png")
    report = czsl_data("inspect", tmp_path, "--json")
    assert (report["split"], report["images"]["train"]) == ("none", 2)
    assert "Cannot split" in report["obstacles"][0]


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        ("grey", "gray", True),
        ("T-Shirt", "tshirts", True),
        ("dress", "dresses", True),
        ("purple", "purlpe", True),
        ("cap", "cup", False),
        ("size 41", "size 42", False),
        ("black", "blue", False),
    ],
)
def test_lookalikes(first, second, alike):
    assert lookalikes([first, second]) == [(0, 1)] * alike


def test_labels_that_look_like_lists():
    names = ["red", "blue", "Red & Blue", "red, green", "3/4 sleeve", "salt and pepper"]
    assert list_like(names) == ["Red & Blue", "red, green"]


def test_the_commands_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "czsl_core", "data", "split", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded and "--held-out-pairs" in result.stdout
    assert not loaded & {"torch", "pandas", "numpy", "PIL"}
