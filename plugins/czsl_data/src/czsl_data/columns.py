"""Detection of a table's header, and of its columns by their usual names."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from czsl_core import UserError, plain_name, utils
from czsl_data.cells import Grid, Row, grids, text_of, texts_of
from czsl_data.locating import unpacked
from czsl_data.shops import Shop

logger = logging.getLogger(__name__)

# For each role, its own names, then names that count only where none of those is present.
_USUAL = {
    "image": (
        "image images img photo photos picture imagepath imgpath photopath imagefile "
        "imagefilename imagename",
        "path filepath file filename",
        "imageurl imagesrc imageid",
    ),
    "attribute": ("attribute attributes attr", "state adjective colour color basecolour material"),
    "object": ("object objects obj", "noun category class type articletype producttype item"),
    "split": ("split splits", "set subset partition phase"),
}
_HEADER_WITHIN = 50
_QUOTE = "Put quotes round a value that contains the delimiter."


@dataclass(frozen=True)
class Columns:
    rows: list[int]
    """The number of each row, for messages."""
    values: dict[str, list[Any]]
    """Each row's text, for every role that has a column. Several labels in a cell are a list."""
    titles: dict[str, str]


class NoHeader(UserError):
    """The error for a table that lacks a required column."""


def read_columns(
    path: Path,
    wanted: Mapping[str, str | None],
    optional: Sequence[str] = (),
    *,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Columns:
    """Read a table's columns. `wanted` maps each role to a column name, or None for a usual one."""
    needed = [role for role, name in wanted.items() if name or role not in optional]
    with grids(path, encoding) as candidates:
        headers = [
            _best_header(grid, wanted, needed) for grid in _on_sheet(path, candidates, sheet)
        ]
        complete = [header for header in headers if not header.lacks]
        if not complete:
            raise NoHeader(_explain(path, min(headers, key=_Header.rank), wanted))
        if len(complete) > 1 and complete[0].grid.sheet is not None:
            sheets = utils.listed(f"'{header.grid.sheet}'" for header in complete)
            raise UserError(f"{path} has a table on several sheets: {sheets}. Choose with --sheet.")
        header = complete[0]
        for role, places in header.places.items():
            names = [f"'{header.names[place]}'" for place in places]
            if len(places) > 1:
                raise UserError(
                    f"{path}: the {role} could be in the column {' or '.join(names)}. "
                    f"Choose with --{role.partition(':')[0]}-column, or rename one."
                )
            if not wanted[role] and _key(names[0]) not in _USUAL[role][0].split():
                logger.info(f"Reading the {role} from the column {names[0]}.")
        return _collect(path, header)


def _on_sheet(path: Path, candidates: list[Grid], sheet: str | None) -> list[Grid]:
    if sheet is None:
        return candidates
    sheets = {grid.sheet: grid for grid in candidates if grid.sheet is not None}
    chosen = [grid for name, grid in sheets.items() if plain_name(name) == plain_name(sheet)]
    if not chosen:
        raise UserError(f"{path} has no sheet '{sheet}'. {utils.did_you_mean(sheet, sheets)}")
    return chosen


@dataclass(frozen=True)
class _Header:
    grid: Grid
    row: int
    names: list[str]
    places: dict[str, list[int]]
    lacks: list[str]

    def rank(self) -> tuple[int, int]:
        return len(self.lacks), -sum(map(bool, self.names))


def _key(name: str) -> str:
    """Normalise a column name, so that `Image Path`, `image_path` and `imagePath:` are equal."""
    return re.sub(r"[\s\-:*#'\"]", "", plain_name(name)) or name


def _best_header(grid: Grid, requested: Mapping[str, str | None], needed: list[str]) -> _Header:
    """Return the first row that names every needed column, or else the row that comes nearest."""
    best = _Header(grid, 0, [], {}, needed)
    for row, cells in grid.top(_HEADER_WITHIN):
        names = [text_of(cell) or "" for cell in cells]
        places = _places(names, requested)
        header = _Header(grid, row, names, places, [role for role in needed if role not in places])
        if not header.lacks:
            return header
        best = min(best, header, key=_Header.rank)
    return best


def _places(names: list[str], requested: Mapping[str, str | None]) -> dict[str, list[int]]:
    keys = [_key(name) for name in names]
    places = {
        role: [i for i, name in enumerate(names) if name == column]
        or [i for i, key in enumerate(keys) if key == _key(column)]
        for role, column in requested.items()
        if column
    }
    taken = {i for role, found in places.items() if role != "group" for i in found}
    for role in (role for role, column in requested.items() if not column):
        for tier in _USUAL.get(role, ()):
            found = [i for i, key in enumerate(keys) if key in tier.split() and i not in taken]
            places[role] = places.get(role) or found
    return {role: found for role, found in places.items() if found}


def _explain(path: Path, header: _Header, requested: Mapping[str, str | None]) -> str:
    names = [name for name in header.names if name]
    if not names:
        example = ",".join(requested[role] or role for role in header.lacks)
        return f"{path} is empty. It needs a header, such as {example}, and rows."
    for role in header.lacks:
        if column := requested[role]:
            return f"{path} has no column '{column}'. {utils.did_you_mean(column, names)}"
    return (
        f"{path} has no column for the {' or the '.join(header.lacks)}. "
        f"Its header seems to be: {utils.listed((name[:40] for name in names), limit=20)}. Use "
        + " and ".join(f"--{role}-column" for role in header.lacks)
        + f", or a header with {', '.join(header.lacks)}."
        + " If one column holds both words, use --label-column." * ("attribute" in header.lacks)
    )


def _collect(path: Path, header: _Header) -> Columns:
    places = {role: found[0] for role, found in header.places.items()}
    if len({i for role, i in places.items() if role != "group"}) < len(places.keys() - {"group"}):
        raise UserError(f"{path}: one column is named for two purposes. Check the column flags.")
    overlong: list[int] = []
    rows: Iterable[Row] = _body(path, header, max(places.values()), overlong)
    if (shop := Shop(header.names)).key is not None and "image" in places:
        attributes = [i for role, i in places.items() if role.startswith("attribute")]
        rows = shop.completed(list(rows), attributes, places["image"])
        places.setdefault("group", shop.key)
    titles = {role: header.names[place] for role, place in places.items()}
    columns = Columns([], {role: [] for role in places}, titles)
    for row, cells in rows:
        found = {
            role: _value(role, cells[place] if place < len(cells) else "", titles[role], path, row)
            for role, place in places.items()
        }
        if found == titles:
            continue  # The header again, where two tables were joined.
        columns.rows.append(row)
        for role, value in found.items():
            columns.values[role].append(value)
    if overlong:
        _refuse_shifted(path, columns, set(overlong))
    return columns


def _value(role: str, cell: Any, title: str, path: Path, row: int) -> Any:
    """Return a cell's text or, for a label with several values, a list of them."""
    if isinstance(cell, str) and not cell.endswith(("]", "}")):
        return text_of(cell)
    if role == "image" and isinstance(cell, dict):
        cell = cell.get("bytes") or cell.get("path")
    if role == "image" and isinstance(cell, bytes):
        return unpacked(cell)
    texts = texts_of(cell) if _is_label(role) else [text_of(cell)]
    if texts is None or texts[0] is None:
        raise UserError(
            f"{path}, row {row}: '{title}' holds a list, a record or bytes. It needs text."
        )
    return texts if texts[1:] else texts[0]


def _is_label(role: str) -> bool:
    return role.startswith(("attribute", "object", "label"))


def _body(path: Path, header: _Header, last_used: int, overlong: list[int]) -> Iterator[Row]:
    """Yield the rows below the header, noting in `overlong` those with more cells than it."""
    for row, cells in header.grid.rows():
        if row <= header.row or all(text_of(cell) == "" for cell in cells):
            continue
        # In a workbook this is a note beside the table. In text, the cells may have shifted.
        if header.grid.sheet is None and any(map(text_of, cells[len(header.names) :])):
            if last_used == len(header.names) - 1:
                raise UserError(
                    f"{path}, row {row}: there are {len(cells)} cells, and the header has "
                    f"{len(header.names)}. {_QUOTE}"
                )
            overlong.append(row)
        yield row, cells


def _refuse_shifted(path: Path, columns: Columns, overlong: set[int]) -> None:
    """Accept rows with too many cells if each of their labels occurs in a well-formed row too."""
    for role, values in columns.values.items():
        if not (_is_label(role) or role == "split"):
            continue
        rows = list(zip(columns.rows, map(str, values), strict=True))
        known = {"", *(value for row, value in rows if row not in overlong)}
        for row, value in rows:
            if value not in known:
                raise UserError(
                    f"{path}, row {row}: there are more cells than the header has, and '{value}' "
                    f"may have shifted into the column '{columns.titles[role]}'. {_QUOTE}"
                )
    logger.warning(
        f"{path} has more cells than its header in row {utils.listed(map(str, sorted(overlong)))}. "
        "They come after the columns in use, and are ignored."
    )
