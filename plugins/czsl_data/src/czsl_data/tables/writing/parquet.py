"""An edited table as Parquet."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from czsl_core import utils
from czsl_data.tables.cells import PARQUET_SUFFIXES, hub_features
from czsl_data.tables.writing.edits import Edits, cell_text


def parquet_file(edits: Edits) -> bytes:
    """Return the file. A table that was Parquet keeps its types and its metadata."""
    if edits.table.path.suffix.lower() in PARQUET_SUFFIXES:
        table = parquet.read_table(edits.table.path)
        for place, texts in edits.filled_columns().items():
            table = _with_texts(table, place, texts)
    else:
        rows = edits.rows()
        places = range(len(edits.table.header))
        columns = [_column([row.get(place) for row in rows]) for place in places]
        titles = edits.distinct_titles()
        table = pa.table(columns, [_encodable(titles[place]) for place in places])
    for column in edits.added:
        cells = [utils.printable(cell) if isinstance(cell, str) else cell for cell in column.cells]
        table = table.append_column(_encodable(column.title), pa.array(cells, column.type))
    content = io.BytesIO()
    parquet.write_table(table, content)
    return content.getvalue()


def _with_texts(table: Any, place: int, texts: Mapping[int, str]) -> Any:
    """Fill some rows of a column, which keeps its type if that can hold the labels."""
    field = table.field(place)
    feature = hub_features(table.schema).get(field.name)
    class_names = feature.get("names", []) if isinstance(feature, dict) else []
    cells = table.column(place).to_pylist()
    for row, text in texts.items():
        if pa.types.is_list(field.type) or pa.types.is_large_list(field.type):
            cells[row] = [text]
        elif text in class_names:
            cells[row] = class_names.index(text)
        else:
            cells[row] = text
    column = _column([cell if cell == cell else None for cell in cells])  # NaN is no label.
    try:
        column = column.cast(field.type)
    except pa.ArrowException:  # An empty column is saved as numbers, or with no type.
        field = field.with_type(column.type)
    return table.set_column(place, field, column)


def _column(cells: Sequence[Any]) -> Any:
    """Return the cells with their own type if Parquet has one for them all, or else as text."""
    try:
        column = pa.array(cells)
        if pa.types.is_nested(column.type):  # Parquet has no empty record, for one.
            trial = io.BytesIO()
            parquet.write_table(pa.table({"trial": column[:1]}), trial)
            parquet.read_schema(trial)
        return column
    except (pa.ArrowException, OverflowError, OSError, UnicodeError):
        return pa.array([None if cell is None else _encodable(cell_text(cell)) for cell in cells])


def _encodable(text: str) -> str:
    """Spell out half an emoji, which JSON can hold and UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
