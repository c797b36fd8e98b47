"""A table that is written again differs only in the cells that czsl fills."""

import codecs
import csv
import datetime
import io
import json
import re
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.styles import Font
from pyarrow import parquet

from czsl_core import DataSettings
from czsl_data.loading.reading import read_records
from czsl_data.tables.text_file import TextFile, TextTable
from czsl_data.tables.text_rows import text_rows
from small_tables import filled

pytestmark = pytest.mark.usefixtures("in_tmp_path")

UNTIDY = (
    'Spring list\r\n\r\n"image"; Größe ;color;type\r\n'
    'a.jpg; "9;90\n""tall"" ;\r\nwide" ;{};"{}"\n'
    "   \r"
    "b.jpg;-5;Red;=mug\r\n"
    "c.jpg;007;{}"
)


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (b"", "cp1252"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_a_text_file_differs_only_in_the_filled_cells(mark, encoding):
    Path("t.csv").write_bytes(mark + UNTIDY.format("", "", "").encode(encoding))
    flags = {"encoding": encoding} if encoding == "cp1252" else {}
    filled("t.csv", ["Grün/Mug", "/", "Red/=mug", '=1+1;7"/'], **flags)
    expected = UNTIDY.format("Grün", "Mug", '"\'=1+1;7"""')
    assert Path("out.csv").read_bytes() == mark + expected.encode(encoding)


def test_a_tsv_whose_quotes_are_text_stays_one():
    text = 'image\ttitle\tcolor\ttype\n1.jpg\t"Harbour\t{}\tmug\n2.jpg\tbrim of 7"\tred\t{}\n'
    Path("t.tsv").write_text(text.format("", ""))
    filled("t.tsv", ["blue/mug", 'red/7" cap'])
    assert Path("out.tsv").read_text() == text.format("blue", '7" cap')


@given(
    st.lists(st.lists(st.text('a ,;"\n\r', max_size=6), min_size=1, max_size=4), max_size=5),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_raw_cells_hold_what_was_written_and_join_to_the_same_file(rows, quoting):
    written = io.StringIO()
    csv.writer(written, quoting=quoting).writerows(rows)
    file = TextFile(written.getvalue(), "utf-8", "", "")
    text = "\n".join(re.split(r"\r+\n?|\n", file.text))
    parsed = [(n, dict(enumerate(cells))) for n, cells in text_rows(Path(), text, ",", True)]
    table = TextTable.cut(file, parsed, ",", True)
    assert [list(map(table.text_of, cells)) for cells in table.rows.values()] == [*rows, []]
    assert table.encode({}) == file.text.encode()


def test_json_lines_keep_their_keys_their_mark_and_their_line_ends():
    records = [
        {"image": "a.jpg", "type": None, "stock": -5, "note": "-Größe"},
        {"color": "red", "image": "b.jpg", "type": "cap"},
    ]

    def saved():
        lines = (json.dumps(record, ensure_ascii=False) + "\r\n" for record in records)
        return "".join(lines).encode("utf-8-sig")

    Path("t.jsonl").write_bytes(saved())
    filled("t.jsonl", ["=blue/mug", "red/cap"])
    records[0] |= {"type": "mug", "color": "=blue"}
    assert Path("out.jsonl").read_bytes() == saved()
    Path("t.json").write_text(json.dumps([record | {"type": ""} for record in records]))
    filled("t.json", ["/mug", "/cap"])
    assert json.loads(Path("out.json").read_text()) == records


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array(["red", None]).dictionary_encode(), pa.array(["red", "1"]).dictionary_encode()),
        (pa.array([["red"], []]), pa.array([["red"], ["1"]])),
        (pa.array([7, None], pa.int8()), pa.array([7, 1], pa.int8())),
        (pa.nulls(2), pa.array([None, "1"])),
    ],
)
def test_a_parquet_column_keeps_its_type_if_that_holds_the_label(column, expected):
    table = pa.table({"image": ["a.jpg", "b.jpg"], "type": column, "raw": [b"x", b"y"]})
    parquet.write_table(table, "t.parquet")
    filled("t.parquet", ["/", "/1"], object_column="type")
    assert parquet.read_table("out.parquet").equals(table.set_column(1, "type", expected))


def test_a_hubs_class_column_gets_the_labels_id():
    features = {"info": {"features": {"type": {"names": ["mug", "cap"]}}}}
    table = pa.table({"image": ["a.jpg", "b.jpg"], "type": [0, -1]})
    parquet.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps(features)}), "t.parquet"
    )
    filled("t.parquet", ["/mug", "/cap"])
    assert parquet.read_table("out.parquet")["type"].to_pylist() == [0, 1]


@pytest.fixture
def workbook():
    """A workbook as a spreadsheet saves it, with the last result of its formulas."""
    book = openpyxl.Workbook()
    book.active.append(["Read me", "=1+1"])
    sheet = book.create_sheet("Products")
    sheet.append(["Spring list"])
    sheet.append(["image", "color", "type", "note", "since"])
    sheet.append(['="a"&".jpg"', None, None, "-5 cm", datetime.datetime(2024, 2, 1)])
    sheet.append(["b.jpg", '=IF(1,"","x")', "#N/A", 7])
    sheet.append(["c.jpg", "red", "cap"])
    sheet.append(["d.jpg", None, None])
    sheet.merge_cells("C5:C6")
    sheet["B3"].font = Font(bold=True)
    sheet["D4"].number_format = "000"
    sheet.column_dimensions["A"].width = 40
    saved = io.BytesIO()
    book.save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile("t.xlsx", "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode().replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
            xml = xml.replace('<c r="A3">', '<c r="A3" t="str">')
            xml = xml.replace('.jpg"</f><v>', '.jpg"</f><v>a.jpg').replace(
                "1+1</f><v>", "1+1</f><v>2"
            )
            target.writestr(name, xml)


def cells_of(path, **options):
    return {
        (sheet.title, cell.coordinate): (
            cell.value,
            cell.data_type,
            cell.number_format,
            cell.font.b,
        )
        for sheet in openpyxl.load_workbook(path, **options)
        for row in sheet.iter_rows()
        for cell in row
    }


@pytest.mark.parametrize("data_only", [False, True])
def test_a_workbook_keeps_its_sheets_formulas_results_and_formats(data_only, workbook):
    counts = filled("t.xlsx", ["=red/mug", "blue/mug", "red/cap", "/mug"])
    expected = cells_of("t.xlsx", data_only=data_only)
    expected["Products", "B3"] = "=red", "s", "General", True
    expected["Products", "C3"] = "mug", "s", "General", False
    assert cells_of("out.xlsx", data_only=data_only) == expected
    assert (counts["type"].left, counts["type"].not_blank) == (2, 2)
    assert openpyxl.load_workbook("out.xlsx")["Products"].column_dimensions["A"].width == 40
    found = read_records(DataSettings(path="out.xlsx"))
    assert (found.images[0], found.attributes[0], found.objects[0]) == ("a.jpg", "=red", "mug")


def test_a_workbook_as_csv_guards_only_the_text_that_is_added(workbook):
    filled("t.xlsx", ["=red/mug", "/", "/", "/"], out="out.csv")
    assert Path("out.csv").read_text().splitlines()[1:3] == [
        "a.jpg,'=red,mug,-5 cm,2024-02-01 00:00:00",
        "b.jpg,,#N/A,007,",
    ]


def test_a_table_in_which_nothing_is_filled_comes_back_byte_for_byte(workbook):
    filled("t.xlsx", ["/"] * 4)
    assert Path("out.xlsx").read_bytes() == Path("t.xlsx").read_bytes()
