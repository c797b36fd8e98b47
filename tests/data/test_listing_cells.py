"""Cells that list several labels or photos, and cells that only seem to."""

from pathlib import Path

import pytest

from czsl_core import DataSettings, scan_data
from small_tables import read, records, table

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.mark.parametrize(
    "cell",
    [
        *("red;shiny", "red | shiny", "red, shiny", "[red, shiny]", "{red,shiny}"),
        *("['red' 'shiny']", "['red'\n 'shiny']", "('red', 'shiny')", '["red", "shiny"]'),
        *("[np.str_('red'), np.str_('shiny')]", "array(['red', 'shiny'], dtype='<U5')"),
    ],
)
def test_each_label_that_a_cell_lists_is_read(cell):
    assert read(table(["a.jpg", cell, "bag"], ["b.jpg", "red", "hat"])) == [
        *("a.jpg red bag", "a.jpg shiny bag", "b.jpg red hat")
    ]


@pytest.mark.parametrize(
    "label", ["1,5 l", "black &amp; white", "dark, matte", "red (dark)", "a/b"]
)
def test_a_label_with_punctuation_is_no_list(label):
    rows = ["a.jpg", label, "Boots, ankle"], ["b.jpg", "1", "Shoes | Boots, knee"]
    assert read(table(*rows)) == list(map(" ".join, rows))


def test_a_photo_of_several_objects_is_left_out_and_counted():
    found = records(
        table(["a.jpg", "red", "bag;hat"], ["b.jpg", "red", "bag"], ["c.jpg", "red", "hat"])
    )
    assert list(found.images) == ["b.jpg", "c.jpg"] and found.left_out == {
        "with several objects": 1
    }


@pytest.mark.parametrize(
    "cell",
    [
        *("1.png, 2.png", "1.png|2.png", "1.png\n2.png", "['1.png' '2.png']", "1;2"),
        "https://x.invalid/w_9,h_9/1.png?v=1,https://x.invalid/w_9,h_9/2.png",
        "https://x.invalid/1.png https://x.invalid/2.png",
    ],
)
def test_each_photo_that_a_cell_lists_is_read_into_one_group(cell, photo):
    for name in ("1.png", "2.png", "3.png, 4.png"):
        photo(Path("photos", name))
    Path("t.csv").write_text(table([cell, "red", "bag"], ["3.png, 4.png", "red", "hat"]))
    data = scan_data(DataSettings(path="t.csv", image_folder="photos")).dataset
    groups = dict(zip(data.images, data.groups, strict=True))
    assert groups["1.png"] == groups["2.png"] != groups["3.png, 4.png"] and len(groups) == 3
