"""An answer is written only to a blank cell, on the row where the shop keeps it."""

from pathlib import Path

import pytest

from czsl_core import UserError
from small_tables import filled

pytestmark = pytest.mark.usefixtures("in_tmp_path")

SHOPIFY = "Handle,Type,Option1 Name,Option1 Value,Option2 Name,Option2 Value,Variant Image"
WOOCOMMERCE = "Type,SKU,Categories,Images,Parent,Attribute 1 name,Attribute 1 value(s)"
METAFIELD = "Color (product.metafields.shopify.color-pattern)"


def check(header, rows, counts, **settings):
    """Each row is its text, its accepted "attribute/object", and its text afterwards if other."""
    Path("t.csv").write_text("\n".join([header, *(row[0] for row in rows)]))
    found = filled("t.csv", [row[1] for row in rows], **settings)
    expected = [row[2] if len(row) > 2 else row[0] for row in rows]
    assert Path("out.csv").read_text().split("\n") == [header, *expected]
    assert {title: (count.filled, count.left) for title, count in found.items()} == counts


def test_a_plain_table_is_filled_on_every_row_and_what_a_person_wrote_stays():
    rows = [
        ("a.jpg,,", "Red/Mug", "a.jpg,Red,Mug"),
        ("b.jpg, ,cap", "Blue/Cap", "b.jpg,Blue,cap"),
        (",,", "/"),
        ("c.jpg,N/A,", "Red/"),
        ("d.jpg", "/Mug", "d.jpg,,Mug"),
    ]
    check("image,color,type", rows, {"color": (2, 2), "type": (2, 1)})


@pytest.mark.parametrize("column", ["Color", "Option1 Value"])
def test_shopify_has_the_type_on_the_first_row_and_a_colour_in_its_own_option(column):
    rows = [
        ("mug,,Color,,,,a.jpg", "Red/Mug", "mug,Mug,Color,Red,,,a.jpg"),
        ("mug,,,Green,,,b.jpg", "Green/Mug"),
        ("mug,,,,,,", "Red/Mug"),  # It only holds a photo of the gallery.
        ("cap,Cap,Size,S,Colour,,c.jpg", "Blue/Cap", "cap,Cap,Size,S,Colour,Blue,c.jpg"),
        ("cap,,,M,,,d.jpg", "Blue/Cap", "cap,,,M,,Blue,d.jpg"),
        ("bag,,Size,,,,e.jpg", "Red/Bag", "bag,Bag,Size,,,,e.jpg"),
        ("pot,,Title,Default Title,,,f.jpg", "Red/"),
    ]
    check(SHOPIFY, rows, {column: (3, 0), "Type": (2, 1)}, attribute_column=column)


def test_a_numbered_column_without_any_value_means_the_option_that_is_named_there():
    rows = [("mug,Mug,Color,,,,a.jpg", "Red/Mug", "mug,Mug,Color,Red,,,a.jpg")]
    check(
        SHOPIFY, rows, {"Option1 Value": (1, 0), "Type": (0, 0)}, attribute_column="Option1 Value"
    )


def test_no_two_variants_get_the_same_options():
    rows = [
        ("mug,Mug,Color,Red,Size,S,a.jpg", "Red/Mug"),
        ("mug,,,,,S,b.jpg", "Red/Mug"),
        ("mug,,,,,M,c.jpg", "Red/Mug", "mug,,,Red,,M,c.jpg"),
        ("mug,,,,,L,d.jpg", "Blue/Mug"),
        ("mug,,,,,L,e.jpg", "Blue/Mug"),
    ]
    check(SHOPIFY, rows, {"Color": (1, 3), "Type": (0, 0)}, attribute_column="Color")


def test_a_products_cell_is_filled_only_if_all_its_variants_have_that_answer():
    header = f"Handle,Type,Option1 Name,Option1 Value,Variant Image,{METAFIELD}"
    rows = [
        ("a,Mug,Size,S,1.jpg,", "red/Mug", "a,Mug,Size,S,1.jpg,red"),
        ("a,,,M,2.jpg,", "red/Mug"),
        ("b,Mug,Glaze,A,3.jpg,", "red/Mug"),
        ("b,,,B,4.jpg,", "blue/Mug"),
        ("c,Mug,Glaze,A,5.jpg,", "red/Mug"),
        ("c,,,B,,", "/Mug"),
    ]
    check(header, rows, {METAFIELD: (1, 2), "Type": (0, 0)}, attribute_column=METAFIELD)


@pytest.mark.parametrize(("second", "after", "count"), [("", "", 1), ("Winter", "Summer", 2)])
def test_a_column_that_the_shop_lacks_is_filled_as_its_other_cells_are(second, after, count):
    rows = [
        ("a,Mug,Size,S,1.jpg,Winter", "Winter/Mug"),
        (f"a,,,M,2.jpg,{second}", "Winter/Mug"),
        ("b,Mug,Size,S,3.jpg,", "Summer/Mug", "b,Mug,Size,S,3.jpg,Summer"),
        ("b,,,M,4.jpg,", "Summer/Mug", f"b,,,M,4.jpg,{after}"),
    ]
    header = "Handle,Type,Option1 Name,Option1 Value,Variant Image,Season"
    check(header, rows, {"Season": (count, 0), "Type": (0, 0)}, attribute_column="Season")


def test_a_shopify_export_of_a_few_columns_keeps_its_gallery_rows_empty():
    rows = [("a,1.jpg,,", "Red/Mug", "a,1.jpg,Red,Mug"), ("a,2.jpg,,", "Red/Mug")]
    check("Handle,Image Src,Color,Type", rows, {"Color": (1, 0), "Type": (1, 0)})


def test_woocommerce_has_the_category_on_the_parent_and_only_values_that_the_parent_lists():
    rows = [
        ('variable,a,,a.jpg,,Color,"RED, Blue"', "/Mug", 'variable,a,Mug,a.jpg,,Color,"RED, Blue"'),
        ("variation,,,1.jpg,a,Color,", "Red/Mug", "variation,,,1.jpg,a,Color,RED"),
        ("variation,,,2.jpg,a,Color,", "Green/Mug"),
        ("variation,,,3.jpg,a,,", "Blue/Mug"),
        ("variable,b,Cap,,,Color,", "/Cap", 'variable,b,Cap,,,Color,"Red, Blue"'),
        ("variation,,,4.jpg,b,Color,", "Red/Cap", "variation,,,4.jpg,b,Color,Red"),
        ("variation,,,5.jpg,b,Color,Blue", "Blue/Cap"),
        ("simple,c,,6.jpg,,Size,", "Red/Pots, tall", 'simple,c,"Pots\\, tall",6.jpg,,Size,'),
        ("variation,,,7.jpg,gone,Color,Red", "Red/Mug"),
    ]
    check(WOOCOMMERCE, rows, {"Color": (3, 1), "Categories": (2, 0)}, attribute_column="Color")


@pytest.mark.parametrize("column", ["color", "additional_attributes.color"])
def test_magento_gets_a_value_for_a_key_that_it_has_and_not_on_a_stores_row(column):
    header = "sku,store_view_code,product_type,categories,base_image,additional_attributes"
    rows = [
        ('a,,simple,,1.jpg,"color=,size=S",', "Red/A", 'a,,simple,,1.jpg,"color=Red,size=S",'),
        ("b,,simple,,2.jpg,size=M,", "Blue/A"),
        ("b,de,simple,,2.jpg,color=,", "Blue/A"),
        (
            "m,,configurable,,,color=,sku=a|sku=b",
            "/A",
            "m,,configurable,A,,color=,sku=a|sku=b",
        ),
        ("m,de,configurable,,,,", "/A"),
        ("c,,simple,,3.jpg,color=,", "Red/B", "c,,simple,B,3.jpg,color=Red,"),
    ]
    counts = {column: (2, 0), "categories": (2, 0)}
    check(f"{header},configurable_variations", rows, counts, attribute_column=column)


@pytest.mark.parametrize("ids", ["id,item_group_id,x", "sku,parent,family"])
def test_a_feed_without_product_rows_is_filled_on_every_variant(ids):
    rows = [
        ("1,g,f,1.jpg,,", "Red/Mug", "1,g,f,1.jpg,Red,Mug"),
        ("2,g,f,2.jpg,,", "Red/Mug", "2,g,f,2.jpg,Red,Mug"),
    ]
    check(f"{ids},image,color,type", rows, {"color": (2, 0), "type": (2, 0)})


@pytest.mark.parametrize(
    ("object_first", "given", "written"), [(False, "a_b", "Red_Mug"), (True, "b a", "Mug Red")]
)
def test_both_words_are_joined_as_in_the_columns_other_cells(object_first, given, written):
    rows = [
        (f"1.jpg,{given}", "a/b"),
        ("2.jpg,", "Red/Mug", f"2.jpg,{written}"),
        ("3.jpg,", "Red/"),
    ]
    check("image,label", rows, {"label": (1, 1)}, label_column="label", object_first=object_first)


def test_a_field_of_a_record_is_refused():
    Path("t.jsonl").write_text('{"image": "a.jpg", "color": {"value": ""}, "type": "mug"}')
    with pytest.raises(UserError, match=r"cannot write to 'color\.value'"):
        filled("t.jsonl", ["Red/Mug"], attribute_column="color.value")
