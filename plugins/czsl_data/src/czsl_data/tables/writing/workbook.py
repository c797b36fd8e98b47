"""An edited workbook, with its other sheets, its formulas and its formats."""

import io
import re
import zipfile
from functools import partial
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from czsl_core import utils
from czsl_data.tables.catalogue import Catalogue
from czsl_data.tables.cells import open_workbook
from czsl_data.tables.writing.edits import Edits

_FORMULA_CELL = re.compile(
    r'<c r="(?P<name>\w+)"(?P<style>[^>]*)>(?P<formula><f[^>]*(?:/>|>[^<]*</f>))<v ?(?:/>|></v>)'
)
"""A formula without a result, as openpyxl writes it."""


def occupied_cells(table: Catalogue) -> set[tuple[int, int]]:
    """Return the row number and the place of each formula, error and merged cell.

    Such a cell may read as empty, and is not.
    """
    with open_workbook(table.path) as book:
        sheet = book[table.columns.sheet]
        cells = (cell for row in sheet.iter_rows() for cell in row)
        occupied = {(cell.row, cell.column - 1) for cell in cells if cell.data_type in ("f", "e")}
        for merged in sheet.merged_cells.ranges:
            occupied.update((row, column - 1) for row, column in merged.cells)
    return occupied


def edited_workbook(edits: Edits) -> bytes:
    """Return the table's own workbook with the new cells."""
    table = edits.table
    has_macros = table.path.suffix.lower() == ".xlsm"
    with open_workbook(table.path, keep_vba=has_macros, rich_text=True) as book:
        sheet = book[table.columns.sheet]
        for (position, place), text in edits.filled.items():
            _write(sheet.cell(table.rows[position].number, place + 1), text)
        for place, column in enumerate(edits.added, start=sheet.max_column):
            _write(sheet.cell(table.columns.header_row, place + 1), column.title)
            for row, cell in zip(table.rows, column.cells, strict=True):
                _write(sheet.cell(row.number, place + 1), cell)
        if book.calculation:  # A formula may depend on a filled cell.
            book.calculation.fullCalcOnLoad = True
        content = io.BytesIO()
        book.save(content)
        titles = {each.path.lstrip("/"): each.title for each in book.worksheets}
    return _with_results(content, titles, table.path)


def _write(cell: Any, value: Any) -> None:
    if not isinstance(value, str):
        cell.value = value
        return
    cell.value = utils.printable(value)
    cell.data_type = "s"  # openpyxl takes "=A1" for a formula, and "#N/A" for an error.
    if utils.without_formula(value) != value:
        cell.quotePrefix = True  # It stays text when a person edits it.


def _with_results(content: io.BytesIO, titles: dict[str, str], source: Path) -> bytes:
    """Put back the formulas' last results, which openpyxl drops. An importer reads only those.

    Args:
        content: The workbook as openpyxl saved it.
        titles: The title of each sheet, by its file's name in `content`.
        source: The workbook that has the results.
    """
    with zipfile.ZipFile(content) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    with_formulas = [name for name in titles if _FORMULA_CELL.search(files[name].decode())]
    if not with_formulas:
        return content.getvalue()
    with open_workbook(source, data_only=True) as results:
        for name in with_formulas:
            with_result = partial(_with_result, results[titles[name]])
            files[name] = _FORMULA_CELL.sub(with_result, files[name].decode()).encode()
    restored = io.BytesIO()
    with zipfile.ZipFile(restored, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file in files.items():
            archive.writestr(name, file)
    return restored.getvalue()


def _with_result(results: Any, match: re.Match[str]) -> str:
    from openpyxl.utils.datetime import to_excel

    cell = results[match["name"]]
    if cell.value is None:
        return match[0]
    if cell.data_type == "s":
        kind, value = "str", cell.value
    elif cell.data_type == "b":
        kind, value = "b", int(cell.value)
    elif cell.data_type == "d":
        kind, value = "n", to_excel(cell.value, results.parent.epoch)
    else:
        kind, value = cell.data_type, cell.value
    opening = f'<c r="{match["name"]}"{match["style"]} t="{kind}">'
    return f"{opening}{match['formula']}<v>{escape(str(value))}</v>"
