"""An edited table as delimited text, or as JSON."""

import csv
import io
from typing import Any

from czsl_core import utils
from czsl_data.tables.cells import JSON_SUFFIXES
from czsl_data.tables.text_file import TextFile, TextTable
from czsl_data.tables.writing.edits import Edits, as_json, cell_text


def edited_text(edits: Edits, text: TextTable) -> bytes:
    """Return a text table's own file, in which only the new cells differ."""
    table = edits.table
    new_cells = {table.rows[at].number: cells for at, cells in edits.new_cells().items()}
    added_titles = [column.title for column in edits.added]
    new_cells[table.columns.header_row] = dict(enumerate(added_titles, start=len(table.header)))
    changed = {}
    for number, cells in new_cells.items():
        row = list(text.rows[number])
        for place, cell in cells.items():
            row += [""] * (place + 1 - len(row))
            was_quoted = row[place].startswith('"')
            row[place] = text.raw_cell(_new_text(cell), always_quote=was_quoted)
        changed[number] = row
    return text.encode(changed)


def csv_text(edits: Edits, delimiter: str = ",") -> str:
    """Return a table of any format as delimited text, below its header."""
    header = [*edits.table.header, *(_new_text(column.title) for column in edits.added)]
    new_cells = edits.new_cells()
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(header)
    for position, row in enumerate(edits.table.rows):
        cells = [cell_text(row.cells.get(place)) for place in range(len(header))]
        for place, cell in new_cells.get(position, {}).items():
            cells[place] = _new_text(cell)
        writer.writerow(cells)
    return text.getvalue()


def _new_text(cell: Any) -> str:
    """Return a cell of czsl's as text that no spreadsheet takes for a formula."""
    return cell_text(utils.without_formula(cell))


def json_text(edits: Edits) -> str:
    """Return the table's `records` as one line."""
    return f"{as_json(edits.records())}\n"


def json_file(edits: Edits, *, as_lines: bool) -> bytes:
    """Return a record for each row, as JSON Lines or as one list. JSON keeps how it was saved."""
    table = edits.table
    file = TextFile("", "utf-8", prefix="", suffix="")
    if table.path.suffix.lower() in JSON_SUFFIXES:
        file = TextFile.read(table.path, table.settings.encoding)
    titles = edits.distinct_titles()
    records = [{titles[place]: row[place] for place in row} for row in edits.rows()]
    # Accents stay as they are in a file that does not escape them.
    escapes = file.text.isascii() or not file.encoding.startswith("utf")
    lines = [as_json(record, ensure_ascii=escapes) for record in records]
    if not as_lines:
        lines = ["[", *(f"{line}," for line in lines[:-1]), lines[-1], "]"]
    line_end = file.line_end
    return file.encode("".join(line + line_end for line in lines))
