"""Finding a table's header, and its columns by their usual names."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from czsl_core import UserError, plain_name, utils
from czsl_data.tables.cells import Grid
from czsl_data.tables.layouts import OPTION_NAME, OPTION_VALUE, layout_of, places_of
from czsl_data.tables.values import text_of

logger = logging.getLogger(__name__)

# For each role, its own names, then names that count only where none of those is present.
_USUAL = {
    "image": (
        "image images img photo photos picture imagepath imgpath photopath imagefile "
        "imagefilename imagename",
        "path filepath file filename",
        "imageurl imagesrc imagelink imageid",
    ),
    "attribute": ("attribute attributes attr", "state adjective colour color basecolour material"),
    "object": (
        "object objects obj",
        "noun category categories class type articletype producttype item",
    ),
    "split": ("split splits", "set subset partition phase"),
}
_HEADER_WITHIN = 50

USUAL_ATTRIBUTES = _USUAL["attribute"][1].split()
SHEET_MARKS = ("suggested attribute", "suggested object")
"""The columns by which the sheet of `czsl audit` is known."""
SHEET_FILE = "photo file"
"""The column of that sheet which says where the photo is, if the table's own cell does not."""


class NoHeader(UserError):
    """The error for a table that lacks a required column."""


@dataclass(frozen=True)
class Place:
    """A column, a field of the records that it holds, or a shop's option."""

    index: int
    """For an option, the last column that may hold it."""
    fields: tuple[str, ...] = ()
    option: str | None = None
    """The option's name, or "" for a usual one. Only the rows can tell if there is such a one."""


@dataclass(frozen=True)
class Header:
    grid: Grid
    row: int
    names: list[str]
    places: dict[str, list[Place]]
    lacks: list[str]

    def rank(self) -> tuple[int, bool, int]:
        return len(self.lacks), bool(self.grid.refusal), -sum(map(bool, self.names))

    def title(self, place: Place) -> str:
        if place.option is not None:
            return place.option
        return ".".join([self.names[place.index], *place.fields])


def name_key(name: str) -> str:
    """Normalise a column name, so that `Image Path`, `image_path` and `imagePath:` are equal."""
    return re.sub(r"[\s\-:*#'\"]", "", plain_name(name)) or name


def option_places(names: Sequence[str]) -> list[int]:
    """Return the columns that hold the values of a shop's options."""
    if set(SHEET_MARKS) <= set(names):  # The sheet has its labels in columns of their own.
        return []
    packed = places_of(names, layout_of(names).packed_options)
    if places_of(names, OPTION_NAME):
        return places_of(names, OPTION_VALUE) + packed
    return packed


def find_header(
    path: Path,
    grids: list[Grid],
    wanted: Mapping[str, str | None],
    optional: Sequence[str],
    sheet: str | None,
) -> Header:
    """Return the header that has one column for each role. Raise `UserError` if none has.

    Args:
        path: The file, for messages.
        grids: The ways to read it.
        wanted: The title of each role's column, or None for a usual one.
        optional: The roles that may be lacking, unless `wanted` has a title for them.
        sheet: The sheet to look on. By default, the only one that has such a header.
    """
    needed = [role for role, name in wanted.items() if name or role not in optional]
    headers = [_best_header(grid, wanted, needed) for grid in _on_sheet(path, grids, sheet)]
    complete = [header for header in headers if not header.lacks]
    if not complete:
        nearest = min((header for header in headers if not header.grid.refusal), key=Header.rank)
        raise NoHeader(f"{_explain(path, nearest, wanted)} {nearest.grid.note}".strip())
    sheets = [f"'{header.grid.sheet}'" for header in complete if header.grid.sheet]
    if len(sheets) > 1:
        raise UserError(
            f"{path} has a table on several sheets: {utils.listed(sheets)}. Choose with --sheet."
        )
    header = complete[0]
    if header.grid.refusal:
        raise NoHeader(f"{path}: {header.grid.refusal}.")
    _check_places(path, header, wanted)
    return header


def _check_places(path: Path, header: Header, wanted: Mapping[str, str | None]) -> None:
    """Refuse a role with two columns and a column with two roles. Report a second choice."""
    for role, places in header.places.items():
        names = [f"'{header.title(place)}'" for place in places]
        if len(places) > 1:
            raise UserError(
                f"{path}: the {role} could be in the column {' or '.join(names)}. "
                f"Choose with --{role.partition(':')[0]}-column, or rename one."
            )
        is_guessed = not wanted[role] and places[0].option is None
        if is_guessed and name_key(names[0]) not in _USUAL[role][0].split():
            logger.info(f"Reading the {role} from the column {names[0]}.")
    used = [places[0] for role, places in header.places.items() if role != "group"]
    if len(set(used)) < len(used):
        raise UserError(f"{path}: one column is named for two purposes. Check the column flags.")


def _on_sheet(path: Path, candidates: list[Grid], sheet: str | None) -> list[Grid]:
    if sheet is None:
        return candidates
    sheets = {grid.sheet: grid for grid in candidates if grid.sheet is not None}
    chosen = [grid for name, grid in sheets.items() if plain_name(name) == plain_name(sheet)]
    if not chosen:
        raise UserError(f"{path} has no sheet '{sheet}'. {utils.did_you_mean(sheet, sheets)}")
    return chosen


def _best_header(grid: Grid, requested: Mapping[str, str | None], needed: list[str]) -> Header:
    """Return the first row that names every needed column, or else the row that comes nearest."""
    best = Header(grid, 0, [], {}, needed)
    for row, cells in grid.top(_HEADER_WITHIN):
        names = [text_of(cell) or "" for cell in cells.values()]
        places = _places(names, requested)
        header = Header(grid, row, names, places, [role for role in needed if role not in places])
        if not header.lacks or not row:  # Row 0 is a header that the format itself gives.
            return header
        best = min(best, header, key=Header.rank)
    return best


def _places(names: list[str], requested: Mapping[str, str | None]) -> dict[str, list[Place]]:
    """Return the columns that each role may be in. A role with none is left out."""
    exact, by_key = defaultdict(list), defaultdict(list)
    for index, name in enumerate(names):
        exact[name].append(index)
        by_key[name_key(name[:200])].append(index)

    def named(column: str) -> list[Place]:
        steps = column.split(".")
        for count in range(len(steps), 0, -1):
            title = ".".join(steps[:count])
            found = exact.get(title) or by_key.get(name_key(title))
            if found:
                return [Place(index, tuple(steps[count:])) for index in found]
        return []

    places = {role: named(column) for role, column in requested.items() if column}
    taken = {place.index for role, found in places.items() if role != "group" for place in found}
    layout = layout_of(names)
    of_layout = {"image": layout.photo + layout.gallery, "object": layout.object}

    def usual(role: str) -> list[Place]:
        tiers = [
            sorted({index for key in tier.split() for index in by_key.get(key, ())})
            for tier in _USUAL.get(role, ())
        ]
        tiers.insert(1, places_of(names, of_layout.get(role, ()))[:1])
        for tier in tiers:
            free = [Place(index) for index in tier if index not in taken]
            if free:
                return free
        return []

    places |= {role: usual(role) for role, column in requested.items() if not column}
    options = option_places(names)
    if options and "image" in requested:
        for role, column in requested.items():
            may_be_option = role.startswith("attribute") or (role == "object" and column)
            if may_be_option and not places[role]:
                places[role] = [Place(max(options), option=column or "")]
    return {role: found for role, found in places.items() if found}


def _explain(path: Path, header: Header, requested: Mapping[str, str | None]) -> str:
    names = [name for name in header.names if name]
    if not names:
        example = ",".join(requested[role] or role for role in header.lacks)
        return f"{path} is empty. It needs a header, such as {example}, and rows."
    for role in header.lacks:
        column = requested[role]
        if column:
            return f"{path} has no column '{column}'. {utils.did_you_mean(column, names)}"
    flags = " and ".join(f"--{role}-column" for role in header.lacks)
    message = (
        f"{path} has no column for the {' or the '.join(header.lacks)}. "
        f"Its header seems to be: {utils.listed((name[:40] for name in names), limit=20)}. "
        f"Use {flags}, or a header with {', '.join(header.lacks)}."
    )
    if "attribute" in header.lacks:
        message += " If one column holds both words, use --label-column."
    return message
