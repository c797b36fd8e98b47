"""A table with what czsl changes in it, and its forms in memory."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from czsl_core import UserError
from czsl_data.tables.catalogue import Catalogue

_HAS_BYTES = "The table holds bytes, which only a .parquet file can keep."


@dataclass(frozen=True)
class AddedColumn:
    title: str
    type: str
    """Arrow's name for it, such as "float64"."""
    cells: Sequence[Any]


@dataclass(frozen=True)
class Edits:
    """A table, the cells that are filled in it, and the columns that are added after its own."""

    table: Catalogue
    filled: Mapping[tuple[int, int], str] = field(default_factory=dict)
    """Texts, by the position in the table's `rows` and the place in its header."""
    added: Sequence[AddedColumn] = ()

    def new_cells(self) -> dict[int, dict[int, Any]]:
        """Return all that czsl writes, by the position of its row and then by its place."""
        cells: dict[int, dict[int, Any]] = defaultdict(dict)
        for (position, place), text in self.filled.items():
            cells[position][place] = text
        for place, column in enumerate(self.added, start=len(self.table.header)):
            for position, cell in enumerate(column.cells):
                cells[position][place] = cell
        return dict(cells)

    def filled_columns(self) -> dict[int, dict[int, str]]:
        """Return the filled texts by their place, and then by the position of their row."""
        columns: dict[int, dict[int, str]] = defaultdict(dict)
        for (position, place), text in self.filled.items():
            columns[place][position] = text
        return dict(columns)

    def titles(self) -> list[str]:
        return [*self.table.header, *(column.title for column in self.added)]

    def distinct_titles(self) -> list[str]:
        """Return the titles, with a column's number after one that is empty or repeated."""
        distinct: dict[str, None] = {}
        for number, title in enumerate(self.titles(), start=1):
            if not title or title in distinct:
                title = f"{title} ({number})".strip()
            distinct[title] = None
        return list(distinct)

    def rows(self) -> list[dict[int, Any]]:
        """Return each row's cells by their place. A cell that the file lacks is not there."""
        new = self.new_cells()
        return [row.cells | new.get(position, {}) for position, row in enumerate(self.table.rows)]

    def records(self) -> list[dict[str, Any]]:
        """Return a dict for each row, with all of `distinct_titles` as keys."""
        titles = self.distinct_titles()
        return [
            {title: cells.get(place) for place, title in enumerate(titles)} for cells in self.rows()
        ]

    def applied_to(self, frame: Any) -> Any:
        """Return an edited copy of the DataFrame that the table was read from."""
        frame = frame.assign(**{column.title: column.cells for column in self.added})
        titles = [str(title) for title in frame.columns]
        for place, texts in self.filled_columns().items():
            title = self.table.header[place]
            places = [at for at, other in enumerate(titles) if other.strip() == title]
            if not places:
                raise UserError(
                    f"'{title}' is in the frame's index. To fill it, use reset_index()."
                )
            column = frame.iloc[:, places[0]].copy()
            if column.dtype.name == "category":
                new = sorted(set(texts.values()).difference(column.cat.categories))
                column = column.cat.add_categories(new)
            elif column.dtype.kind not in "OU":  # pandas reads an empty column as numbers.
                column = column.astype(object)
            column.iloc[list(texts)] = list(texts.values())
            frame.isetitem(places[0], column)
        return frame


def cell_text(cell: Any) -> str:
    """Return a cell as a text table has it. A list or a record becomes JSON."""
    if isinstance(cell, bytes):
        raise UserError(_HAS_BYTES)
    if isinstance(cell, list | dict):
        return as_json(cell)
    return "" if cell is None else str(cell)


def as_json(value: Any, *, ensure_ascii: bool = True) -> str:
    """Return JSON, with dates as text and with null for NaN, which JSON lacks."""

    def as_text(cell: Any) -> str:
        return cell.isoformat() if hasattr(cell, "isoformat") else cell_text(cell)

    text = json.dumps(value, default=as_text)
    return json.dumps(json.loads(text, parse_constant=lambda _: None), ensure_ascii=ensure_ascii)
