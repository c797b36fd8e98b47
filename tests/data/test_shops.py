"""Shops' exports: each photo gets its own variant's labels, or is left out with the reason."""

import time
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather

from czsl_core import DataSettings, UserError, scan_data
from czsl_data import inspect_data, read_catalogue
from czsl_data.loading.reading import read_records

SHOPIFY = (
    "Handle,Type,Option1 Name,Option1 Value,Option2 Name,Option2 Value,Image Src,Variant Image"
)
WOOCOMMERCE = {
    "en": "ID,Type,SKU,Categories,Images,Parent,Attribute 1 name,Attribute 1 value(s)",
    "de": "ID,Typ,Artikelnummer,Kategorien,Bilder,Übergeordnetes Produkt,Attribut 1 Name,"
    "Attribut 1 Wert(e)",
    "fr": "ID,Type,UGS,Catégories,Images,Parent,Nom de l’attribut 1,Valeur(s) de l’attribut 1 ",
    "es": "ID,Tipo,SKU,Categorías,Imágenes,Superior,Nombre del atributo 1,Valor(es) del atributo 1",
    "pt": "ID,Tipo,SKU,Categorias,Imagens,Ascendente,Nome do atributo 1,Valores do atributo 1",
}
VARIATIONS = [
    [1, "variable", "mug", "Mugs", "mug.jpg", "", "Color", "Red, Blue"],
    [2, "variation", "", "", "red.jpg", "mug", "Color", "Red"],
    [3, "variation", "", "", "blue.jpg", "id:1", "Color", "Blue"],
    [4, "variation", "", "", "any.jpg", "mug", "Color", ""],
    [5, "simple", "cap", "Caps", "cap.jpg", "", "Color", "Red"],
]
SIZE_FIRST = [
    ["mug", "Mug", "Size", "S", "Color", "Red", "blue.jpg", "red.jpg"],
    ["mug", "", "", "M", "", "Blue", "red.jpg", "blue.jpg"],
    ["cap", "Cap", "Colour", "Green", "Size", "S", "cap.jpg", ""],
    ["bag", "Bag", "Size", "L", "", "", "bag.jpg", ""],
]


@pytest.fixture(autouse=True)
def place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(header, rows, name="t.csv"):
    pd.DataFrame(rows, columns=header.split(",")).to_csv(name, index=False)
    return Path(name)


def records(header, rows, *earlier, **settings):
    return read_records(DataSettings(path=saved(header, rows), **settings), *earlier)


def lines(found):
    rows = zip(found.images, found.attributes, found.objects, strict=True)
    return [" ".join(row) for row in rows]


@pytest.mark.parametrize("column", ["Color", "colour", "Option1 Value", None])
def test_an_option_is_read_by_its_name_from_the_variants_own_photo(column):
    found = records(SHOPIFY, SIZE_FIRST, attribute_column=column)
    assert lines(found) == ["red.jpg Red Mug", "blue.jpg Blue Mug", "cap.jpg Green Cap"]
    assert found.reading["attribute"] == "the option 'Color'"
    assert found.left_out == {"without the option 'Color'": 1}


def test_several_options_are_several_attribute_columns():
    found = records(SHOPIFY, SIZE_FIRST[:3], attribute_columns=("Color", "Size"))
    assert list(zip(found.columns, found.attributes, strict=True)) == [
        *(("Color", "Red"), ("Size", "S"), ("Color", "Blue"), ("Size", "M")),
        *(("Color", "Green"), ("Size", "S")),
    ]


def test_a_misspelt_option_is_refused_with_those_that_there_are():
    with pytest.raises(UserError, match=r"options are: Size, Color. Did you mean 'Color'"):
        records(SHOPIFY, SIZE_FIRST, attribute_column="Colr")


def test_a_numbered_column_means_the_option_that_the_run_read():
    settings = DataSettings(path=saved(SHOPIFY, SIZE_FIRST[2:3]), attribute_column="Option1 Value")
    trained = scan_data(settings).dataset
    rows = [["mug", "Mug", "Material", "Clay", "Color", "Red", "", "red.jpg"]]
    flags = {"attribute_column": "Option1 Value"}
    assert lines(records(SHOPIFY, rows, trained, **flags)) == ["red.jpg Red Mug"]
    [row] = read_catalogue(Path("t.csv"), settings, trained).rows
    assert row.labels["attribute"] == ["Red"]

    with pytest.raises(UserError, match="trained on the option 'Colour'"):
        records(SHOPIFY, SIZE_FIRST[3:], trained, **flags)
    [row] = read_catalogue(Path("t.csv"), settings, trained).rows
    assert row.labels == {"object": ["Bag"]}


def test_a_gallery_that_is_named_for_the_variants_photos_gets_a_warning(caplog):
    records(SHOPIFY, SIZE_FIRST, image_column="Image Src")
    assert "in 2 rows the variant has another" in caplog.text


def test_a_first_variants_cell_goes_to_the_others_only_if_it_is_the_products():
    header = "Handle,Type,Option1 Name,Option1 Value,Variant Image,Season,Main colour,Trim"
    rows = [
        ["mug", "Mug", "Glaze", "A", "a.jpg", "Winter", "Red", "Gold"],
        ["mug", "", "", "B", "b.jpg", "", "", ""],
        ["mug", "", "", "C", "c.jpg", "", "", "Tin"],
    ]
    found = records(header, rows, attribute_columns=("Season", "Main colour", "Trim"))
    assert [line for line in lines(found) if line.startswith("b")] == ["b.jpg Winter Mug"]


@pytest.mark.parametrize("language", WOOCOMMERCE)
def test_woocommerce_is_read_in_its_languages_and_a_list_labels_no_variation(language):
    found = records(WOOCOMMERCE[language], VARIATIONS)
    assert lines(found) == ["red.jpg Red Mugs", "blue.jpg Blue Mugs", "cap.jpg Red Caps"]
    assert sum(found.left_out.values()) == 2
    assert ["mug", "mug", "cap"] in found.group_columns.values()


@pytest.mark.parametrize(("sku", "parent"), [("100.0", "100"), ("MUG", "mug"), ("ｍｕｇ", "mug")])
def test_a_variation_finds_its_product_however_the_id_was_saved(sku, parent):
    rows = [
        [1, "variable", sku, "Mugs", "", "", "Color", "Red, Blue"],
        [2, "variation", "", "", "red.jpg", parent, "Color", "Red"],
        [3, "variation", "", "", "blue.jpg", "cap", "Color", "Blue"],
    ]
    found = records(WOOCOMMERCE["en"], rows)
    assert lines(found) == ["red.jpg Red Mugs"]
    assert found.left_out["of variants whose product's row is not in the table"] == 1


def test_a_parents_list_labels_no_variation_of_which_none_has_a_colour():
    found = records(WOOCOMMERCE["en"], [VARIATIONS[0], *VARIATIONS[3:]])
    assert lines(found) == ["cap.jpg Red Caps"]


@pytest.mark.parametrize(
    ("photos", "colours"), [("mug.jpg, blue.jpg", "Red, Blue"), ("mug.jpg", "Red, Blue, Green")]
)
def test_a_variation_takes_no_photo_that_may_show_another_colour(photos, colours):
    rows = [
        [1, "variable", "mug", "Mugs", photos, "", "Color", colours],
        [2, "variation", "", "", "", "mug", "Color", "Red"],
        VARIATIONS[2],
    ]
    found = records(WOOCOMMERCE["en"], rows)
    assert lines(found) == ["blue.jpg Blue Mugs"]
    assert found.left_out["without a photo, whose product's photo may show another variant"] == 1


def test_woocommerce_in_another_language_is_refused_with_the_cause():
    header = "ID,Tyyppi,Tunnus,Osastot,Kuvat,Isäntä,Nimi 1,Arvo 1"
    columns = {"image_column": "Kuvat", "attribute_column": "Arvo 1", "object_column": "Osastot"}
    with pytest.raises(UserError, match=r"WooCommerce's variations.*English"):
        records(header, VARIATIONS, **columns)


def test_simple_and_variable_are_no_objects():
    with pytest.raises(UserError, match="Give --object-column 'Categories'"):
        records(WOOCOMMERCE["en"], VARIATIONS, object_column="Type")


@pytest.mark.parametrize("column", ["color", "additional_attributes.color", None])
def test_magentos_options_categories_and_variants_are_read(column):
    header = "sku,product_type,categories,base_image,additional_attributes,configurable_variations"
    path = "Default Category/Home,Default Category/Home/Mugs"
    rows = [
        ["a", "simple", path, "a.jpg", "note=big, tall,color=Red,size=S", ""],
        ["b", "simple", "", "b.jpg", 'color="Blue"', ""],
        ["mug", "configurable", path, "a.jpg", "", "sku=a,color=Red|sku=b,color=Blue"],
    ]
    found = records(header, rows, attribute_column=column)
    mugs = "Default Category/Home/Mugs"
    assert lines(found) == [f"a.jpg Red {mugs}", f"b.jpg Blue {mugs}"]
    assert ["mug", "mug"] in found.group_columns.values()


@pytest.mark.parametrize("cell", ["A,A/B,A/B/C", "A/B/C, A/B", "A > B,A > B > C", "A/B|A/B/C"])
def test_in_any_table_a_category_with_those_above_it_is_that_category(cell):
    report = inspect_data(saved("image,color,category", [["a.jpg", "red", cell]]))
    assert report["long_tail"]["rarest"][0]["object"] in ("A/B/C", "A > B > C")


def test_category_paths_are_not_reported_as_lists():
    rows = [
        [f"{n}.jpg", "red", f"Root/{name}"] for n, name in enumerate(["Home", "Home/Mug", "Bag"])
    ]
    assert inspect_data(saved("image,color,category", rows))["list_labels"] == []


@pytest.mark.parametrize(
    "ids", ["sku,family,parent", "identifier,family,parent", "sku,x,parent_id"]
)
def test_the_variants_of_one_parent_are_a_group(ids):
    rows = [[n, "mug", f"model{n // 2}", f"{n}.jpg", "red", "mug"] for n in range(4)]
    data = scan_data(DataSettings(path=saved(f"{ids},image,color,type", rows))).dataset
    groups = dict(zip(data.images, data.groups, strict=True))
    assert groups["0.jpg"] == groups["1.jpg"] != groups["2.jpg"] == groups["3.jpg"]


@pytest.mark.parametrize("placeholder", ["0000000000000", "Does not apply", "2E+12"])
def test_a_placeholder_ties_no_photos(placeholder):
    rows = [[placeholder, f"{n}.jpg", "red", "mug"] for n in range(2)]
    assert not any(scan_data(DataSettings(path=saved("EAN,image,color,type", rows))).dataset.groups)


def test_a_workbooks_links_lead_to_its_photos(photo):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["image", "color", "type"])
    for cell in ("View", '=HYPERLINK("photos/b.png","View")', "c"):
        sheet.append([cell, "red", "mug"])
    sheet["A2"].hyperlink = "photos/a%201.png"
    sheet["A4"].hyperlink = "https://shop.invalid/thumbnail.png"
    book.save("t.xlsx")
    for name in ("a 1", "b", "c"):
        photo(Path(f"photos/{name}.png"))
    found = read_records(DataSettings(path="t.xlsx", image_folder="photos"))
    assert list(found.images) == ["a 1.png", "b.png", "c.png"]


@pytest.mark.parametrize("name", ["t.arrow", "t.feather"])
def test_a_feather_file_is_a_table(name):
    feather.write_feather(pa.table({"image": ["a.jpg"], "color": ["red"], "type": ["mug"]}), name)
    assert lines(read_records(DataSettings(path=name))) == ["a.jpg red mug"]


@pytest.mark.parametrize("filler", [" ", " ,", "/a", "a=", "\t"])
def test_a_long_cell_takes_time_in_proportion_to_its_length(filler):
    Path("photos").mkdir()
    cell = f"a{filler * 20_000}b"
    start = time.process_time()
    found = records("image,color,type", [[cell, cell, cell]], image_folder="photos")
    assert found.images and time.process_time() - start < 2


def test_a_cell_in_use_that_is_nested_too_deeply_is_refused():
    Path("t.jsonl").write_text(
        '{"image": "a", "type": "b", "color": ' + "[" * 600 + "]" * 600 + "}"
    )
    with pytest.raises(UserError, match=r"row 1: .*nested"):
        read_records(DataSettings(path="t.jsonl"))


def test_woocommerces_parent_row_adds_only_what_holds_for_all_its_variants():
    header = "ID,Type,SKU,Categories,Images,Parent,Attribute 1 name,Attribute 1 value(s)"
    rows = [
        [1, "variable", "mug", "Home, Home > Mugs", "mug.jpg", "", "Color", "Red, Blue"],
        [2, "variation", "", "", "red.jpg", "mug", "Color", "Red"],
        [3, "variation", "", "", "blue.jpg", "id:1", "Color", "Blue"],
        [4, "variable", "cap", "Caps", "cap.jpg", "", "Color", "Green"],
        [5, "variation", "", "", "large.jpg", "cap", "", ""],
        [6, "simple", "bag", "Bags", "bag.jpg", "", "Color", "Red, Gold"],
    ]
    flags = {"attribute_column": "Attribute 1 value(s)", "object_column": "Categories"}
    assert lines(records(header, rows, **flags)) == [
        *("red.jpg Red Home > Mugs", "blue.jpg Blue Home > Mugs", "cap.jpg Green Caps"),
        *("large.jpg Green Caps", "bag.jpg Red Bags", "bag.jpg Gold Bags"),
    ]


def test_a_shopify_variant_takes_its_products_photo_where_that_can_show_no_other():
    header = "Handle,Type,Option1 Name,Option1 Value,Image Src,Variant Image"
    rows = [
        ["mug", "Mug", "Color", "Red", "mug.jpg", ""],
        ["mug", "", "", "", "mug-back.jpg", ""],
        ["cap", "Cap", "Color", "Red", "cap.jpg", ""],
        ["cap", "", "", "Blue", "", "blue.jpg"],
        ["bag", "Bag", "Color", "Red", "bag.jpg", ""],
        ["bag", "", "", "Blue", "", ""],
    ]
    flags = {"image_column": "Variant Image", "attribute_column": "Option1 Value"}
    assert lines(records(header, rows, **flags)) == [
        "mug.jpg Red Mug",
        "cap.jpg Red Cap",
        "blue.jpg Blue Cap",
    ]
