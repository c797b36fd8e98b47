"""Which rows of a table get one answer."""

import pandas as pd
import pytest
from pytest import approx

from tagging import alone, tagged, write


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (["item_group_id"], [["1"], ["1"]]),
        (["Product ID", "SKU"], [["1", "1-red"], ["1", "1-blue"]]),
        (["Handle", "Option1 Name", "Option1 Value"], [["a", "Model", "x"], ["a", "", "y"]]),
    ],
)
def test_variants_share_their_object_and_not_their_attribute(header, rows, run, photos, tmp_path):
    table = [[*header, "image"], *([*row, photo] for row, photo in zip(rows, photos, strict=False))]
    first, second = run.predict_table(write(tmp_path / "in.csv", table))
    assert first["Shape probability"] == second["Shape probability"]
    expected = [approx(each.attribute.probability, abs=1e-5) for each in run.predict(photos[:2])]
    assert [first["Shade probability"], second["Shade probability"]] == expected


def test_a_gallery_of_a_shops_only_variant_is_one_item_and_its_cells_stay_empty(
    run, photos, tmp_path
):
    header = ["Handle", "Title", "Option1 Name", "Option1 Value", "Image Src"]
    rows = [
        header,
        ["a", "A shape", "Title", "Default Title", photos[0]],
        ["a", "", "", "", photos[1]],
    ]
    first, second = run.predict_table(write(tmp_path / "in.csv", rows))
    assert first["Shade probability"] == second["Shade probability"] and second["Title"] == ""


def test_rows_of_one_sku_that_disagree_are_answered_alone(run, photos):
    frame = pd.DataFrame(
        {"sku": [1, 1, 2, 2, 2], "image": photos[:5], "Shade": ["red", None, "red", "blue", None]}
    )
    assert run.predict(frame)["Shade source"].tolist() == ["given"] * 4 + ["photo"]


@pytest.mark.parametrize(
    ("title", "value"),
    [
        *(("EAN", each) for each in ("0000000000000", "2E+12", "4006381333931")),
        *(("SKU", each) for each in ("Does not apply", "0", "TBD", "9999999", "1E+11")),
        *((each, "M-100") for each in ("MPN", "Barcode", "ASIN", "Style ID", "Item number")),
        ("parent", "Kitchen"),
    ],
)
def test_no_label_is_shared_by_an_id_that_other_products_may_have(
    title, value, run, photos, tmp_path
):
    rows = [[value, photos[0], "red", "star"], *([value, each, "", ""] for each in photos[1:3])]
    _, *found = tagged(run, tmp_path, f"{title},image,Shade,Shape", rows)
    assert [each["Shade probability"] for each in found] == alone(run, photos[1:3])
    assert [each["Shape probability"] for each in found] == alone(run, photos[1:3], "object")


def test_a_column_that_the_user_names_shares_every_label(run, photos, tmp_path, caplog):
    rows = [["M-100", photos[0], "red"], ["M-100", photos[1], ""]]
    with caplog.at_level("INFO"):
        tagged(run, tmp_path, "MPN,image,Shade", rows)
    assert "--group-column 'MPN'" in caplog.text
    _, second = tagged(run, tmp_path, "MPN,image,Shade", rows, group_column="MPN")
    assert (second["predicted Shade"], second["Shade source"]) == ("red", "given")


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("id,item_group_id,mpn", [["a", "g", "M"], ["b", "g", "M"]]),
        ("sku,family,parent", [["a", "f", "model"], ["b", "f", "model"]]),
        ("Product ID", [["1"], ["1"]]),
        ("Handle,Option1 Name,Option1 Value", [["a", "Shade", ""], ["a", "", ""]]),
    ],
)
def test_a_products_id_gives_its_variants_only_the_object(header, rows, run, photos, tmp_path):
    rows = [[*rows[0], photos[0], "red", "star"], [*rows[1], photos[1], "", ""]]
    header += ",image,Colour,Shape"
    _, second = tagged(run, tmp_path, header, rows, attribute_column="Colour")
    assert (second["Colour source"], second["Shape source"]) == ("photo", "given")


def test_a_sku_under_two_names_is_no_id(run, photos, tmp_path):
    rows = [["X1", "A star", photos[0], "red"], ["X1", "A circle", photos[1], ""]]
    assert tagged(run, tmp_path, "SKU,Name,image,Shade", rows)[1]["Shade source"] == "photo"


def test_woocommerce_gives_only_what_a_row_or_its_product_says(run, photos, tmp_path):
    header = "Type,SKU,Categories,Images,Parent,Attribute 1 name,Attribute 1 value(s)"
    rows = [
        ["variable", "a", "star", photos[0], "", "Shade", "red, blue"],
        ["variation", "a1", "", photos[1], "a", "Shade", ""],
        ["variable", "b", "", photos[2], "", "Shade", "red"],
        ["variation", "b1", "", photos[3], "b", "Size", "M"],
        ["simple", "c", "", photos[4], "", "Size", "M"],
        ["simple", "c", "", photos[5], "", "Shade", "blue"],
    ]
    found = tagged(run, tmp_path, header, rows)
    shades = [each["Shade source"] == "given" and each["predicted Shade"] for each in found]
    assert shades == [False, False, "red", "red", False, "blue"]
    assert [each["Categories source"] for each in found] == ["given"] * 2 + ["photo"] * 4


def test_a_shopify_variant_is_tagged_from_a_photo_that_can_show_no_other(run, photos, tmp_path):
    header = "Handle,Option1 Name,Option1 Value,Image Src,Variant Image"
    rows = [
        ["plain", "Title", "Default Title", photos[0], ""],
        ["sizes", "Size", "S", photos[1], ""],
        ["sizes", "", "M", "", ""],
        ["own", "Finish", "A", photos[3], photos[2]],
        ["own", "", "B", photos[2], photos[3]],
        ["own", "", "", photos[5], ""],
        ["bare", "Finish", "A", photos[4], ""],
        ["bare", "", "B", "", ""],
    ]
    found = tagged(run, tmp_path, header, rows)
    shown = [photos[index] for index in (0, 1, 1, 2, 3, 5)]
    assert [each["Shade probability"] for each in found] == [*alone(run, shown), None, None]
    assert [found[-1]["Shape probability"]] == alone(run, photos[4:5], "object")
