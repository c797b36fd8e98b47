"""Finding the photo that a cell names."""

import json
import time
import timeit
from pathlib import Path

import pytest

from czsl_core import DataSettings, scan_data
from small_tables import read, table

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.mark.parametrize(
    ("files", "cells"),
    [
        (["jan/1.png"], ["jan/1.png", "feb/1.png"]),
        (["jan/1.png", "jan/2.png"], ["jan/1.png", "feb/2.png"]),
        (["jan/1.png", "jan/2.png"], ["D:/old/jan/1.png", "D:/old/feb/2.png"]),
        (["jan/1.png", "2.png"], ["http://x.invalid/jan/1.png", "http://x.invalid/feb/2.png"]),
        (["1.png"], ["1.png", "1.jpg"]),
        (["7.png"], ["7", "007"]),
    ],
)
def test_a_missing_photo_gets_no_namesake(files, cells, photo):
    for name in files:
        photo(Path("photos", name))
    Path("t.csv").write_text(table(*([cell, "red", "bag"] for cell in cells)))
    scan = scan_data(DataSettings(path="t.csv", image_folder="photos"))
    assert len(scan.missing_photos) == 1 and {*scan.dataset.images} - {*scan.missing_photos} == {
        files[0]
    }


@pytest.mark.parametrize(
    ("cell", "file"),
    [
        ("900100-3", "900100.3.png"),
        ("1163.0", "1163.png"),
        ("/data/upload/1/0a1b2c3d-IMG_1.png", "IMG (1).png"),
    ],
)
def test_a_name_is_found_as_other_programs_spell_it(cell, file, photo):
    for name in (file, "900100.png"):
        photo(Path("photos", name))
    assert read(table([cell, "red", "bag"]), image_folder="photos") == [f"{file} red bag"]


@pytest.mark.parametrize("kind", ["namesakes", "keys"])
def test_reading_takes_time_in_proportion_to_the_rows(kind):
    def seconds(count):
        rows = [{"image": f"{n}/1.jpg", "color": "red", "type": "bag"} for n in range(count)]
        for n in range(count) if kind == "namesakes" else ():
            Path(f"p{count}/{n}").mkdir(parents=True)
            Path(f"p{count}/{n}/1.jpg").touch()
        lines = (
            json.dumps(row | ({f"k{n}": 1} if kind == "keys" else {})) for n, row in enumerate(rows)
        )
        text, folder = "\n".join(lines), f"p{count}" if kind == "namesakes" else None

        def work():
            assert len(read(text, "t.jsonl", image_folder=folder)) == count

        # timeit pauses the collector, whose time depends on what other tests left in memory.
        return min(timeit.repeat(work, timer=time.process_time, repeat=2, number=1))

    assert seconds(3000) < 25 * max(seconds(300), 0.02)
