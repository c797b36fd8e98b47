"""Reading the columns of a table that are in use."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from czsl_core import UserError, utils
from czsl_data.tables.cells import Row, grids
from czsl_data.tables.headers import (
    SHEET_FILE,
    SHEET_MARKS,
    Header,
    Place,
    find_header,
    name_key,
    option_places,
)
from czsl_data.tables.layouts import PLAIN, Layout, Titles, layout_of, places_of
from czsl_data.tables.locating import unpacked
from czsl_data.tables.values import (
    TOO_DEEP,
    RepeatedKey,
    field_of,
    is_too_deep,
    items_of,
    key_values,
    parsed,
    text_of,
)

logger = logging.getLogger(__name__)

_NOTICED = {
    "product": re.compile(
        r"(?:parent|product|variant|item|seller)?(?:sku|asin|ean|upc|gtin|mpn|barcode)(?:id|code)?"
        r"|(?:url|product)?handle|spu|itemgroupid|parent(?:product|item)(?:id|code)?|variantid"
        r"|(?:product|item|article|style|listing)(?:id|code|number|no|nr)"
    ),
    "annotation": re.compile("annotationid"),
    "file": re.compile(name_key(SHEET_FILE)),
    "truth": re.compile("groundtruth"),
    "boxes": re.compile(r".*(?:bbox|boundingbox)(?:es)?|box|xmin"),
}
"""Columns that are read without being asked for, by their `name_key`. They never stop a read."""
_QUOTE = "Put quotes round a value that contains the delimiter."


@dataclass(frozen=True)
class Columns:
    path: Path
    titles: dict[str, str]
    """The title of each role's column. A noticed column has the role KIND:KEY, as product:sku."""
    header: list[str]
    header_row: int
    places: dict[str, Place]
    layout: Layout
    sheet: str | None
    delimiter: str
    """That of a text table."""
    is_quoted: bool
    """False for a TSV whose quotes are text."""
    rows: list[int] = field(default_factory=list)
    """The number of each row, for messages."""
    values: dict[str, list[Any]] = field(default_factory=dict)
    """By role, each row's text, or a list of texts where its cell is a list."""
    cells: list[dict[int, Any]] = field(default_factory=list)
    """All cells of each row, if they were asked for or the table is a shop's."""
    written: list[Row] = field(default_factory=list)
    """If all cells were asked for, every row of the file, with the header and blank ones."""
    found_roles: set[str] = field(default_factory=set)
    """The roles that some row has a cell or a field for, even an empty one."""
    variations: set[int] = field(default_factory=set)
    """The indices of the rows that say "variation", as WooCommerce's do in every language."""
    option_names: dict[str, str] = field(default_factory=dict)
    """By role, the shop's option that its values are of."""
    gaps: dict[int, str] = field(default_factory=dict)
    """By a row's index, why it may lack a label or a photo, to follow a count of such photos."""

    @property
    def has_options(self) -> bool:
        return bool(option_places(self.header))

    @property
    def has_unlinked_variations(self) -> bool:
        """Whether it has WooCommerce's variations, and no known column names their products."""
        is_linked = places_of(self.header, self.layout.parent) or self.is_audit_sheet
        return bool(self.variations) and not is_linked

    @property
    def is_audit_sheet(self) -> bool:
        return set(SHEET_MARKS) <= set(self.header)

    def roles(self, *kinds: str) -> list[str]:
        return [role for role in self.titles if role.partition(":")[0] in kinds]

    def text(self, index: int, place: int) -> str:
        return text_of(self.cells[index].get(place)) or ""

    def texts(self, titles: Titles) -> list[str]:
        """Return each row's text in the column with one of the titles, or "" without one."""
        places = places_of(self.header, titles)
        if not places:
            return [""] * len(self.rows)
        return [self.text(index, places[0]) for index in range(len(self.rows))]


def read_columns(
    path: Path,
    wanted: Mapping[str, str | None],
    optional: Sequence[str] = (),
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    all_cells: bool = False,
) -> Columns:
    """Read a table's columns.

    Args:
        path: The file.
        wanted: The title of each role's column, or None for a usual one.
        optional: The roles that may be lacking, unless `wanted` has a title for them.
        sheet: The sheet of a workbook that has several tables.
        encoding: The encoding of text that is not Unicode.
        all_cells: Whether to keep the cells of the columns that are not in use.
    """
    with grids(path, encoding) as candidates:
        header = find_header(path, candidates, wanted, optional, sheet)
        columns = _collect(path, header, all_cells)
    for role, place in columns.places.items():
        is_required = role.partition(":")[0] not in optional
        if place.fields and is_required and role not in columns.found_roles:
            title = columns.titles[role]
            raise UserError(f"{path} has no column '{title}', and no record has that field.")
    return columns


def _collect(path: Path, header: Header, all_cells: bool) -> Columns:
    places = {role: found[0] for role, found in header.places.items()}
    last_used = max(place.index for place in places.values())
    places |= _noticed(header.names, {at.index for role, at in places.items() if _is_label(role)})
    titles = {role: header.title(place) for role, place in places.items()}
    layout = layout_of(header.names)
    grid = header.grid
    columns = Columns(
        path,
        titles,
        header.names,
        header.row,
        places,
        layout,
        sheet=grid.sheet,
        delimiter=grid.delimiter,
        is_quoted=grid.is_quoted,
    )
    columns.values.update({role: [] for role in places})
    keeps_cells = all_cells or layout is not PLAIN or columns.has_options
    packed = places_of(header.names, layout.packed_options)
    ordinary = {role: place for role, place in places.items() if place.option is None}
    uneven: dict[int, dict[int, Any]] = {}
    for row, cells in _body(path, header, last_used, uneven):
        if all(text_of(cells.get(at.index)) == titles[role] for role, at in ordinary.items()):
            continue  # The header again, where two tables were joined.
        if "variation" in cells.values():
            columns.variations.add(len(columns.rows))
        columns.rows.append(row)
        if keeps_cells:
            columns.cells.append(cells)
        for role, place in places.items():
            cell = cells.get(place.index) if role in ordinary else ""
            if isinstance(cell, list | dict) and is_too_deep(cell):
                raise UserError(f"{path}, row {row}: {TOO_DEEP}. That is in '{titles[role]}'.")
            if place.index in packed and isinstance(cell, str):
                cell = key_values(cell) or cell
            cell = field_of(cell, place.fields)
            if cell is not None:
                columns.found_roles.add(role)
            columns.values[role].append(_value(role, cell, titles[role], path, row))
    if all_cells:
        columns.written.extend(grid.rows())
    if uneven:
        checked = [role for role in ordinary if _is_label(role) or role == "split"]
        _check_uneven_rows(columns, uneven, checked)
    return columns


def _noticed(names: Sequence[str], labels: set[int]) -> dict[str, Place]:
    """Return the columns of `_NOTICED`, but for those at the places of `labels`."""
    keys = list(map(name_key, names))
    found: dict[str, Place] = {}
    for index, key in enumerate(keys):
        if index in labels:
            continue
        kinds = [kind for kind, pattern in _NOTICED.items() if pattern.fullmatch(key)]
        if key in ("parent", "parentid") and "sku" in keys:  # Elsewhere it may be a category.
            kinds.append("product")
        for kind in kinds:
            found.setdefault(f"{kind}:{key}", Place(index))
    return found


def _value(role: str, cell: Any, title: str, path: Path, row: int) -> Any:
    """Return a cell's text or, where the role may have several values, a list that it holds."""
    if role.partition(":")[0] in _NOTICED:
        text = text_of(cell)
        return str(cell)[:200] if text is None else text
    if isinstance(cell, RepeatedKey):
        raise UserError(f"{path}, row {row}: the record has this key twice: '{title}'.")
    if role.startswith("box"):
        return parsed(cell)
    may_list = role == "image" or _is_label(role)
    if may_list:
        cell = parsed(cell)
    text = text_of(cell)
    if text is not None:
        return text
    items = items_of(_photo_cells(cell) if role == "image" else cell)
    if items is None or (len(items) > 1 and not may_list):
        advice = _advice_for_nested(cell, title)
        raise UserError(f"{path}, row {row}: '{title}' holds a list, a record or bytes. {advice}")
    return items if may_list else "".join(items)


def _advice_for_nested(cell: Any, title: str) -> str:
    if isinstance(cell, list) and cell:
        cell = cell[0]
    if isinstance(cell, dict) and cell:
        return f"Name one of its fields: {utils.listed(f'{title}.{key}' for key in cell)}."
    return "It needs text."


def _photo_cells(cell: Any) -> Any:
    """Replace the records and the bytes of photos by their paths."""
    if isinstance(cell, list):
        return list(map(_photo_cells, cell))
    if isinstance(cell, dict) and cell.keys() & {"bytes", "path", "src"}:
        cell = cell.get("bytes") or cell.get("path") or cell.get("src")
    return unpacked(cell) if isinstance(cell, bytes) else cell


def _is_label(role: str) -> bool:
    return role.startswith(("attribute", "object", "label"))


def _body(
    path: Path, header: Header, last_used: int, uneven: dict[int, dict[int, Any]]
) -> Iterator[Row]:
    """Yield the rows below the header, noting in `uneven` those with more or fewer cells."""
    width = len(header.names)
    for row, cells in header.grid.rows():
        if row <= header.row or all(text_of(cell) == "" for cell in cells.values()):
            continue
        if header.grid.delimiter and len(cells) != width:
            extra = any(text_of(cells[place]) for place in range(width, len(cells)))
            if extra and last_used == width - 1:
                raise UserError(
                    f"{path}, row {row}: there are {len(cells)} cells, and the header has "
                    f"{width}. {_QUOTE}"
                )
            if extra or len(cells) < width:
                uneven[row] = cells
        yield row, cells


def _check_uneven_rows(
    columns: Columns, uneven: Mapping[int, dict[int, Any]], roles: Sequence[str]
) -> None:
    """Accept rows with too many or too few cells, unless a label seems to have moved."""
    overlong = {row for row, cells in uneven.items() if len(cells) > len(columns.header)}
    for role in roles:
        title = columns.titles[role]
        rows = list(zip(columns.rows, map(str, columns.values[role]), strict=True))
        in_even_rows = {value for row, value in rows if row not in uneven} - {""}
        in_other_rows = {value for row, value in rows if row not in overlong}
        for row, value in rows:
            if row not in uneven:
                continue
            if row in overlong and value and value not in in_other_rows:
                raise UserError(
                    f"{columns.path}, row {row}: there are more cells than the header has, and "
                    f"'{value}' may have shifted into the column '{title}'. {_QUOTE}"
                )
            cell_before = uneven[row].get(columns.places[role].index - 1)
            if value not in in_even_rows and cell_before in in_even_rows:
                raise UserError(
                    f"{columns.path}, row {row}: there are fewer cells than the header has, and "
                    f"'{cell_before}' may belong in the column '{title}'. Give each row all its "
                    "delimiters."
                )
    if overlong:
        logger.warning(
            f"{columns.path} has more cells than its header in row "
            f"{utils.listed(map(str, sorted(overlong)))}. They come after the columns in use, and "
            "are ignored."
        )
