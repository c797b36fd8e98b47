"""A table with a box to a row."""

import numpy as np
import pytest
from PIL import Image

from czsl_core import DataSettings, UserError, scan_data
from small_tables import read

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.mark.parametrize("form", ["list", "record", "text", "columns"])
def test_each_box_is_a_photo_and_a_files_boxes_are_a_group(form):
    pixels = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
    Image.fromarray(pixels).save("scene.png")
    rows = []
    for colour, box in (
        ("red", [2, 3, 10, 5]),
        ("blue", [24.5, 10, 20, 8]),
        ("gold", [40, 0, 5, 5]),
    ):
        sides = dict(zip("xywh", box, strict=True))
        cell = {"list": box, "record": sides, "text": " ".join(map(str, box)), "columns": box}[form]
        rows.append({"image": "scene.png", "color": colour, "type": "bag", "bbox": cell, **sides})
    with pytest.raises(UserError, match="--box-column 'bbox'"):
        read(rows, "t.json")
    data = scan_data(
        DataSettings(path="t.json", box_column="x,y,w,h" if form == "columns" else "bbox")
    ).dataset
    assert (
        np.array_equal(data.open_photo(0), pixels[10:18, 24:])
        and data.groups[0] == data.groups[1] != ""
    )
    assert np.array_equal(data.open_photo(1), pixels[3:8, 2:12])
    assert data.left_out == {"without a box inside the photo": 1}
