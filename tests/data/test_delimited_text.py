"""Quotes and delimiters: a text table is read whole, or refused with the row."""

import pytest

from czsl_core import UserError
from small_tables import read

pytestmark = pytest.mark.usefixtures("in_tmp_path")


STRAY_QUOTES = [['"Harbour mug', "plain", 'brim of 7"'], ['"Harbour" mug', '"open', "plain"]]


def with_titles(titles, delimiter):
    rows = [f"{n}.jpg,{title},red,bag" for n, title in enumerate(titles)]
    return "\n".join(["image,title,color,type", *rows]).replace(",", delimiter)


@pytest.mark.parametrize("delimiter", "\t,")
def test_a_quoted_cell_may_hold_anything(delimiter):
    titles = ['"two\nlines"', "x" * 200_000, '"a ""quoted"" word"', '"a,b"']
    assert read(with_titles(titles, delimiter)) == [f"{n}.jpg red bag" for n in range(4)]


@pytest.mark.parametrize("titles", STRAY_QUOTES)
def test_a_stray_quote_in_a_tsv_is_text(titles):
    assert read(with_titles(titles, "\t")) == [f"{n}.jpg red bag" for n in range(3)]


@pytest.mark.parametrize("titles", STRAY_QUOTES)
def test_a_stray_quote_in_a_csv_is_refused_with_its_row_and_swallows_none(titles):
    with pytest.raises(UserError, match="row 3: a quotation mark is not closed"):
        read(with_titles(["plain", *titles], ","))


def test_a_tsv_that_drops_its_empty_last_cells_loses_no_row():
    lines = [
        "image|color|type|title|note",
        '0.jpg|red|bag|"Harbour|',
        "1.jpg|red|bag",
        '2.jpg|red|bag|7"',
    ]
    assert read("\n".join(lines).replace("|", "\t"), "t.tsv") == [
        f"{n}.jpg red bag" for n in range(3)
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9\nimage  color  type\na.jpg    red   bag\n", "spaces do not separate columns"),
        ("image,sku,color,type,note\na.jpg,1,red,bag,x\nb.jpg,red,hat,ok\n", "row 3.*fewer cells"),
    ],
)
def test_columns_that_cannot_be_told_apart_are_refused(text, message):
    with pytest.raises(UserError, match=message):
        read(text)
