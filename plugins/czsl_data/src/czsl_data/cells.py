"""Readers of the cells in each kind of table file. They do not interpret the columns."""

import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from czsl_core import UserError, utils

Row = tuple[int, Sequence[Any]]
"""A row's number as an editor shows it, and its cells."""

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
JSON_SUFFIXES = (".jsonl", ".ndjson")
PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = TEXT_SUFFIXES + WORKBOOK_SUFFIXES + JSON_SUFFIXES + PARQUET_SUFFIXES


@dataclass(frozen=True)
class Grid:
    """One way to read a file as rows: a workbook's sheet, or text cut at one delimiter."""

    rows: Callable[[], Iterator[Row]]
    sheet: str | None = None

    def top(self, count: int) -> Iterator[Row]:
        """Yield the first `count` rows. Text that is cut at the wrong delimiter may end early."""
        with suppress(_BadQuote):
            yield from islice(self.rows(), count)


class _BadQuote(UserError):
    pass


@contextmanager
def grids(path: Path, encoding: str | None = None) -> Iterator[list[Grid]]:
    """Yield a list of the file's candidate grids. The caller picks the one that has its header."""
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        import openpyxl

        with _read_errors(path, "an XLSX workbook"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions.
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
                yield [Grid(partial(_sheet_rows, sheet), sheet.title) for sheet in book.worksheets]
    elif suffix in PARQUET_SUFFIXES:
        with _read_errors(path, "Parquet"):
            yield [Grid(partial(_parquet_rows, path))]
    elif suffix in JSON_SUFFIXES:
        yield [Grid(partial(_json_rows, path, utils.read_text(path, encoding)))]
    else:
        text = utils.read_text(path, encoding)
        yield [Grid(partial(_text_rows, path, text, delimiter)) for delimiter in ",;\t|"]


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


def text_of(cell: Any) -> str | None:
    """Return a cell as stripped text, or None if it holds several values or bytes."""
    if isinstance(cell, str):
        return utils.visible(cell).strip()
    if isinstance(cell, list | dict | bytes):
        return None
    if cell is None or cell != cell:
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _text_rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    # Strict, since an unclosed quote would swallow rows. Spaces after a closing one are harmless.
    text = re.sub(rf'" +(?=[{delimiter}\n]|\Z)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise _BadQuote(
            f"{path}, row {start}: a quotation mark is not closed, or text follows it ({error}). "
            'Put the whole cell in quotes, and write a quote inside it as "".'
        ) from error


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs store a wrong size, which would cut the table short.
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        yield number, [_cell_value(cell) for cell in cells]


def _cell_value(cell: Any) -> Any:
    """Return a cell's value: None for an error such as #N/A, and "007" for a 7 formatted so."""
    if cell.data_type == "e":
        return None
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def _parquet_rows(path: Path) -> Iterator[Row]:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        yield 0, file.schema_arrow.names
        number = 0
        for batch in file.iter_batches(batch_size=4096):
            for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                number += 1
                yield number, cells


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    records = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            try:
                records[number] = decoder.decode(line)
            except (ValueError, RecursionError) as error:
                problem = getattr(error, "msg", error)
                raise UserError(f"{path}, row {number}: this is not JSON ({problem}).") from error
            if not isinstance(records[number], dict):
                raise UserError(f"{path}, row {number}: each line must be one JSON object.")
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    yield 0, header
    for number, record in records.items():
        yield number, [record.get(key) for key in header]
