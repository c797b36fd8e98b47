"""Readers of the cells in each kind of table file. They do not interpret the columns."""

import ast
import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from czsl_core import UserError, utils
from czsl_data.json_rows import json_rows

Row = tuple[int, Sequence[Any]]
"""A row's number as an editor shows it, and its cells."""

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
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
        yield [Grid(partial(json_rows, path, utils.read_text(path, encoding)))]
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


def texts_of(cell: Any) -> list[str] | None:
    """Return the values of a cell that may hold several, as a list or as Label Studio's choices."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = ast.literal_eval(cell.strip())  # As JSON has it, or pandas in a CSV.
    cell = cell.get("choices", cell) if isinstance(cell, dict) else cell
    texts = [text_of(each) for each in (cell if isinstance(cell, list) else [cell])]
    return None if None in texts else [*dict.fromkeys(filter(None, texts))] or [""]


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
        yield from arrow_rows(file.schema_arrow, file.iter_batches(batch_size=256))


def arrow_rows(schema: Any, batches: Iterable[Any]) -> Iterator[Row]:
    """Yield the header and the rows of Arrow batches, with Hugging Face's class ids as names."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = about.get("info", {}).get("features", {})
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
    if type(cell) is int and isinstance(feature, dict) and (names := feature.get("names")):
        return names[cell] if 0 <= cell < len(names) else None  # -1 is no label.
    return cell
