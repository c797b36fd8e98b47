"""JSON tables, Label Studio's exports among them."""

import json

import pandas as pd
import pytest

from czsl_core import UserError
from small_tables import read, records, table

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def annotation(colour, **about):
    values = {"color": {"choices": [colour]}, "type": {"taxonomy": [["Luggage", "bag"]]}}
    return {"result": [{"from_name": key, "value": each} for key, each in values.items()], **about}


@pytest.mark.parametrize("export", ["json", "csv"])
def test_label_studios_ground_truth_wins_and_other_disputes_are_counted(export):
    tasks = {
        "a.jpg": [annotation("red"), annotation("blue", ground_truth=True)],
        "b.jpg": [annotation("red"), annotation("blue")],
        "c.jpg": [annotation("red"), annotation("Red"), 12, {"result": None}],
    }
    content = [{"data": {"image": image}, "annotations": each} for image, each in tasks.items()]
    if export == "csv":
        rows = [
            [
                image,
                each["result"][0]["value"]["choices"][0],
                json.dumps([each["result"][1]["value"]]),
                1,
                each.get("ground_truth"),
            ]
            for image, own in tasks.items()
            for each in own[:2]
        ]
        content = table(*rows, header="image,color,type,annotation_id,ground_truth")
    assert [each.lower() for each in read(content, f"t.{export}")] == [
        "a.jpg blue bag",
        "c.jpg red bag",
    ]
    assert records(content, f"t.{export}").left_out == {"on which the annotations disagree": 1}


COLUMNS = {"image": ["a.jpg", "b.jpg"], "color": ["red", "blue"], "type": ["bag", "hat"]}


RECORDS = pd.DataFrame(COLUMNS).to_dict("records")


@pytest.mark.parametrize(
    "content",
    [
        COLUMNS | {"classes": ["bag"], "version": 1, "info": {"a": 1}},
        {"licenses": [{"id": 1}], "items": RECORDS},
        {"train": RECORDS[:1], "test": RECORDS[1:]},
        {"columns": list(COLUMNS), "data": RECORDS},
        pd.DataFrame(COLUMNS, index=["x", "y"]).to_dict(),
        [list(COLUMNS), *(list(each.values()) for each in RECORDS)],
        [each | {"sku": {"a": [1]}, "unused": [[None]]} for each in RECORDS],
    ],
)
def test_json_of_any_usual_layout_is_read_whole(content):
    assert read(content, "t.json") == ["a.jpg red bag", "b.jpg blue hat"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (COLUMNS | {"color": ["red"]}, "'image' has 2, 'color' has 1"),
        ({"columns": 3, "data": 4}, "no column for the image"),
        ([RECORDS[0], 7], "row 2: each must be one JSON object"),
        ([RECORDS[0] | {"color": [{"value": "red"}]}], "Name one of its fields: color.value"),
        ('{"image": "a", "color": "red", "color": "blue", "type": "b"}\n{}', "this key twice"),
    ],
)
def test_json_that_cannot_be_read_whole_is_refused(content, message):
    with pytest.raises(UserError, match=message):
        read(content, "t.json")


def test_a_dotted_name_reaches_into_records():
    rows = [
        {
            "image": "a.jpg",
            "color": [{"value": "red"}, {"value": "rot"}],
            "type": {"en": {"v": "bag"}},
        }
    ]
    assert read(rows, "t.json", attribute_column="color.0.value", object_column="type.en.v") == [
        "a.jpg red bag"
    ]
    assert len(read(rows, "t.json", attribute_column="color.value", object_column="type.en.v")) == 2
    with pytest.raises(UserError, match="no record has that field"):
        read(rows, "t.json", attribute_column="color.valeu", object_column="type.en.v")
