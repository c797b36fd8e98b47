"""A tagged table, and its files."""

import csv
import io
import json
from collections.abc import Sequence
from importlib import util
from pathlib import Path
from typing import Any

from czsl_core import UserError
from czsl_core.utils import check_target, listed, printable, without_formula, write_target
from czsl_data import Catalogue

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
_HAS_BYTES = "The table holds bytes, which only a .parquet file can keep."
_TYPES = "string", "float64", "bool", "string"
"""Of the four columns that each attribute column and the object add."""


def check_table_file(path: Path) -> None:
    """Refuse a target that cannot be written, or is a person's file. Nothing is left on disk."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UserError(
            f"--out takes a file that ends in .csv, .tsv, .jsonl or .parquet, not {path}."
        )
    if path.suffix.lower() == ".parquet" and util.find_spec("pyarrow") is None:
        raise UserError("A .parquet file needs pyarrow: pip install pyarrow")
    check_target(path)


class Tagged:
    """A catalogue with columns of answers after its own."""

    def __init__(
        self, table: Catalogue, source: Path, titles: Sequence[str], out: Path | None
    ) -> None:
        """Refuse, before any photo is read, what could not be written to `out`."""
        if taken := [f"'{title}'" for title in titles if title in table.header]:
            raise UserError(f"The table has answers already. Remove or rename: {listed(taken)}.")
        self.table, self.source = table, source
        self.added: dict[str, list[Any]] = {title: [None] * len(table.rows) for title in titles}
        self.unreadable: list[str] = []
        """The error of each photo that could not be read."""
        if out:
            self._content(out.suffix.lower())

    def fill(self, columns: Sequence[Sequence[Any]], unreadable: list[str]) -> None:
        self.added, self.unreadable = (
            dict(zip(self.added, map(list, columns), strict=True)),
            unreadable,
        )

    def records(self) -> list[dict[str, Any]]:
        keys = self._keys()
        return [dict(zip(keys, cells, strict=True)) for cells in self._rows()]

    def json(self) -> str:
        return f"{_as_json(self.records())}\n"

    def csv(self, delimiter: str = ",") -> str:
        """Return CSV. A text table's cells stay as they are, and no other becomes a formula."""
        own = len(self.table.header) if self.table.style else 0
        rows = [[*self.table.header, *self.added], *self._rows()]
        text = io.StringIO()
        writer = csv.writer(text, delimiter=delimiter)
        for row in rows:
            guarded = [without_formula(_as_cell(cell)) for cell in row[own:]]
            writer.writerow([*row[:own], *guarded])
        return text.getvalue()

    def write(self, path: Path) -> None:
        check_table_file(path)
        write_target(path, self._content(path.suffix.lower()))

    def _content(self, suffix: str) -> bytes:
        if suffix == ".parquet":
            return self._parquet()
        if suffix == ".jsonl":
            return "".join(f"{_as_json(each)}\n" for each in self.records()).encode()
        style = self.table.style
        if suffix == ".tsv":
            delimiter = "\t"
        elif style and self.source.suffix.lower() not in (".tsv", ".tab"):
            delimiter = style.delimiter
        else:
            delimiter = ","
        return self.csv(delimiter).encode(style.encoding if style else "utf-8", "backslashreplace")

    def _parquet(self) -> bytes:
        import pyarrow as pa
        from pyarrow import parquet

        if self.source.suffix.lower() in (".parquet", ".pq"):  # It keeps its types and metadata.
            table = parquet.read_table(self.source)
        else:
            columns = zip(*(row.cells for row in self.table.rows), strict=True)
            titles = self._keys()[: len(self.table.header)]
            table = pa.table(list(map(_arrow_column, columns)), list(map(_encodable, titles)))
        for place, (title, cells) in enumerate(self.added.items()):
            cells = [printable(cell) if isinstance(cell, str) else cell for cell in cells]
            column = pa.array(cells, _TYPES[place % len(_TYPES)])
            table = table.append_column(_encodable(title), column)
        content = io.BytesIO()
        parquet.write_table(table, content)
        return content.getvalue()

    def _rows(self) -> list[list[Any]]:
        answers = zip(*self.added.values(), strict=True)
        return [[*row.cells, *own] for row, own in zip(self.table.rows, answers, strict=True)]

    def _keys(self) -> list[str]:
        """Return the titles, with a column's number after one that is empty or repeated."""
        keys: dict[str, None] = {}
        for place, title in enumerate([*self.table.header, *self.added], 1):
            keys[f"{title} ({place})".strip() if title in keys or not title else title] = None
        return list(keys)


def _arrow_column(cells: Sequence[Any]) -> Any:
    """Return the cells with their own type if Parquet has one for them all, or else as text."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        column = pa.array(cells)
        if pa.types.is_nested(column.type):  # Parquet has no empty record, for one.
            trial = io.BytesIO()
            parquet.write_table(pa.table({"trial": column[:1]}), trial)
            parquet.read_schema(trial)
        return column
    except (pa.ArrowException, OverflowError, OSError, UnicodeError):
        return pa.array([None if c is None else _encodable(str(_as_cell(c))) for c in cells])


def _encodable(text: str) -> str:
    """Spell out half an emoji, which JSON can hold and UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()


def _as_cell(cell: Any) -> Any:
    if isinstance(cell, bytes):
        raise UserError(_HAS_BYTES)
    return _as_json(cell) if isinstance(cell, list | dict) else cell


def _as_json(value: Any) -> str:
    def other(cell: Any) -> str:
        if isinstance(cell, bytes):
            raise UserError(_HAS_BYTES)
        return cell.isoformat() if hasattr(cell, "isoformat") else str(cell)

    text = json.dumps(value, default=other)  # JSON has no NaN, which stands for a missing number.
    return json.dumps(json.loads(text, parse_constant=lambda _: None))
