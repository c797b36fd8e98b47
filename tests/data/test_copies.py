"""Copies of one photo stay in one split."""

import pytest
from PIL import Image, ImageOps

import czsl_core as czsl
from czsl_core.data import demo
from czsl_data import inspect_data


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """Rows of 60 photos, each with a JPEG, a smaller copy, and two variants from an export."""
    table, rows = demo.draw(tmp_path_factory.mktemp("copies"), photos=60, size=160), []
    for number, line in enumerate(table.read_text().splitlines()[1:]):
        image, *labels, _ = line.split(",")
        photo = Image.open(table.parent / image)
        made = {
            f"{number}.jpg": photo,
            f"{number}-small.webp": photo.resize((100, 100)),
            f"{number}_jpg.rf.0a.jpg": photo,
            f"{number}_jpg.rf.1b.jpg": ImageOps.flip(photo),
        }
        for name, each in made.items():
            each.save(table.parent / name, quality=80)
        rows += [[str(table.parent / name), *labels, str(number)] for name in (image, *made)]
    return rows


def test_copies_and_only_copies_are_found(copies, write_table):
    data = czsl.load_dataset(
        czsl.DataSettings(path=write_table([r[:3] for r in copies], "image,attr,obj"))
    )
    names = dict(zip(data.images, data.groups, strict=True))
    assert len({(row[3], names[row[0]]) for row in copies}) == len(set(names.values())) == 60


def test_a_drawn_split_keeps_copies_together(copies, write_table):
    path = write_table([row[:3] for row in copies], "image,attribute,object")
    original = {row[0]: row[3] for row in copies}
    data = czsl.load_dataset(czsl.DataSettings(path=path))
    sides = {(original[i], split) for i, split in zip(data.images, data.splits, strict=True)}
    assert len(sides) == 60 and len(set(data.splits)) == 3


def test_a_given_split_that_divides_copies_gets_a_warning(copies, rows, write_table, caplog):
    path = write_table([*rows, [*copies[0][:3], "train"], [*copies[1][:3], "test"]])
    czsl.load_dataset(czsl.DataSettings(path=path))
    assert "near copies in another split: 1." in caplog.text
    [found] = inspect_data(path)["near_copies_between_splits"]
    assert [each["image"] for each in found] == [copies[0][0], copies[1][0]]
