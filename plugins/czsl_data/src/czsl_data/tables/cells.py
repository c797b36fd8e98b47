"""Readers of the cells in each kind of table file. They do not interpret the columns."""

import csv
import json
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from czsl_core import UserError, utils
from czsl_data.tables.json_rows import json_tables
from czsl_data.tables.text_rows import text_rows, uses_quotes
from czsl_data.tables.values import BadRow, SheetError

Row = tuple[int, dict[int, Any]]
"""A row's number as an editor shows it, and its cells by their place."""
Dense = Iterator[tuple[int, Sequence[Any]]]

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
PARQUET_SUFFIXES = (".parquet", ".pq")
ARROW_SUFFIXES = (*PARQUET_SUFFIXES, ".arrow", ".feather")
TABLE_SUFFIXES = TEXT_SUFFIXES + WORKBOOK_SUFFIXES + JSON_SUFFIXES + ARROW_SUFFIXES


@dataclass(frozen=True)
class Grid:
    """One way to read a file as rows: a workbook's sheet, or text cut at one delimiter."""

    rows: Callable[[], Iterator[Row]]
    sheet: str | None = None
    delimiter: str = ""
    """That of a text table, where one too many or too few moves a row's later cells."""
    is_quoted: bool = True
    """False for a TSV whose quotes are text."""
    note: str = ""
    """What to add to a message about a lacking column."""
    refusal: str = ""
    """Why the file cannot be read in this way, even if the header fits."""

    def top(self, count: int) -> Iterator[Row]:
        """Yield the first `count` rows. A file that is read in the wrong way may end early."""
        with suppress(BadRow):
            yield from islice(self.rows(), count)


@contextmanager
def grids(path: Path, encoding: str | None = None) -> Iterator[list[Grid]]:
    """Yield a list of the file's candidate grids. The caller picks the one that has its header."""
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        with open_workbook(path, read_only=True, data_only=True) as book:
            yield [Grid(_by_place(_sheet_rows, sheet), sheet.title) for sheet in book.worksheets]
    elif suffix in ARROW_SUFFIXES:
        with _read_errors(path, "Parquet" if suffix in PARQUET_SUFFIXES else "Arrow"):
            yield [Grid(_by_place(_arrow_file_rows, path))]
    elif suffix in JSON_SUFFIXES:
        tables = json_tables(path, utils.read_text(path, encoding))
        yield [Grid(partial(each.rows, path), each.name, note=each.note) for each in tables]
    else:
        text = utils.read_text(path, encoding)
        limit = csv.field_size_limit(2**31 - 1)
        try:
            yield list(_text_grids(path, text))
        finally:
            csv.field_size_limit(limit)


def _text_grids(path: Path, text: str) -> Iterator[Grid]:
    for delimiter in ",;\t|":
        is_quoted = uses_quotes(path, text, delimiter)
        rows = _by_place(text_rows, path, text, delimiter, is_quoted)
        yield Grid(rows, delimiter=delimiter, is_quoted=is_quoted)
    words = [line.split() for line in text[:10_000].splitlines()]
    refusal = "spaces do not separate columns, as a label may have some. Use commas or tabs"
    yield Grid(_by_place(enumerate, words, 1), refusal=refusal)


def _by_place(rows: Callable[..., Dense], *arguments: Any) -> Callable[[], Iterator[Row]]:
    return lambda: ((number, dict(enumerate(cells))) for number, cells in rows(*arguments))


@contextmanager
def open_workbook(path: Path, **options: bool) -> Iterator[Any]:
    """Yield a workbook, loaded with the `options` of `openpyxl.load_workbook`."""
    import openpyxl

    with _read_errors(path, "an XLSX workbook"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions.
        with closing(openpyxl.load_workbook(path, **options)) as book:
            yield book


@contextmanager
def _read_errors(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # A damaged file fails in the zip, XML or Arrow layer.
        raise UserError(
            f"Cannot read {path} as {kind}: {utils.first_line(error).rstrip('.')}. "
            "Save it again, or as CSV."
        ) from error


def _sheet_rows(sheet: Any) -> Dense:
    sheet.reset_dimensions()  # Some programs store a wrong size, which would cut the table short.
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        yield number, [_cell_value(cell) for cell in cells]


def _cell_value(cell: Any) -> Any:
    """Return a cell's value: "007" for a 7 that is formatted so."""
    if cell.data_type == "e":
        return SheetError(cell.value)
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def _arrow_file_rows(path: Path) -> Dense:
    from pyarrow import feather, ipc, parquet

    if path.suffix.lower() in PARQUET_SUFFIXES:
        with parquet.ParquetFile(path) as file:
            yield from arrow_rows(file.schema_arrow, file.iter_batches(batch_size=256))
        return
    with path.open("rb") as source:
        is_feather = source.read(6).startswith((b"ARROW1", b"FEA1"))
        source.seek(0)
        if is_feather:
            table = feather.read_table(source)
            yield from arrow_rows(table.schema, table.to_batches(max_chunksize=256))
        else:  # A stream, as Hugging Face's `save_to_disk` writes it.
            with ipc.open_stream(source) as stream:
                yield from arrow_rows(stream.schema, stream)


def hub_features(schema: Any) -> dict[str, Any]:
    """Return by title what Hugging Face has stored about the columns of an Arrow table."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return about.get("info", {}).get("features", {})


def arrow_rows(schema: Any, batches: Iterable[Any]) -> Dense:
    """Yield the header and the rows of Arrow batches, with Hugging Face's class ids as names."""
    features = hub_features(schema)
    yield 0, schema.names
    number = 0
    for batch in batches:
        columns = [
            [_class_name(cell, features.get(name)) for cell in column.to_pylist()]
            for name, column in zip(schema.names, batch.columns, strict=True)
        ]
        for cells in zip(*columns, strict=True):
            number += 1
            yield number, cells


def _class_name(cell: Any, feature: Any) -> Any:
    if isinstance(cell, list) and feature:
        inner = feature[0] if isinstance(feature, list) else feature.get("feature")
        return [_class_name(each, inner) for each in cell]
    if type(cell) is int and isinstance(feature, dict) and feature.get("names"):
        names = feature["names"]
        return names[cell] if 0 <= cell < len(names) else None  # -1 is no label.
    return cell
