"""A table whose photos are to be tagged: all its cells, and any labels that it has."""

import os
from collections import defaultdict, deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from czsl_core import Dataset, DataSettings, UserError
from czsl_data.tables.boxes import crops
from czsl_data.tables.cells import TABLE_SUFFIXES
from czsl_data.tables.columns import Columns
from czsl_data.tables.entries import box_in, photos_in
from czsl_data.tables.json_rows import with_numbers
from czsl_data.tables.labels import labels_in
from czsl_data.tables.locating import Locator
from czsl_data.tables.run_columns import columns_for_run
from czsl_data.tables.sharing import shared_rows
from czsl_data.tables.text_style import TextStyle, text_style
from czsl_data.tables.values import TOO_DEEP, is_too_deep


@dataclass(frozen=True)
class CatalogueRow:
    number: int
    """As an editor shows it."""
    cells: list[Any]
    photos: list[str] = field(default_factory=list)
    labels: dict[str, list[str]] = field(default_factory=dict)
    """By role: "attribute" or "attribute:COLUMN", "object", or "label" for both words."""
    variant: int = -1
    """The same for the rows that show one variant, or -1 for a blank row."""
    product: int = -1
    """The same for the variants of one product, such as its colours."""
    product_photos: list[str] = field(default_factory=list)
    """If no row of its product has a photo, the product's own. They show only its object."""


@dataclass(frozen=True)
class Catalogue:
    header: list[str]
    rows: list[CatalogueRow]
    titles: dict[str, str]
    """By role, the title of each column of labels that the table has."""
    style: TextStyle | None = None
    """How it is saved, if it is delimited text."""


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def read_catalogue(
    path: Path, settings: DataSettings, trained: Dataset, given: Collection[str] = ()
) -> Catalogue:
    """Read a table for a run that `trained` with `settings`, of which the user has `given` some.

    The table may lack any column that the user has not named, but for that of the photos.
    """
    columns, shop = columns_for_run(path, settings, trained, given)
    locator = Locator(path.parent, settings.image_folder)
    photos = _photos(columns, locator)
    gallery = _gallery(columns, locator)
    product_photos: dict[int, list[str]] = {}
    for product in shop.products:
        for index in set(product.rows) - set(product.variants):
            photos[index] = photos[index] or gallery[index]
        if not any(photos[index] for index in product.rows):
            own = [file for index in product.rows for file in gallery[index]]
            product_photos |= dict.fromkeys(product.rows, own)
    labels = {
        role: [[n for n in own if not settings.is_missing(n)] for own in labels_in(columns, role)]
        for role in columns.roles("attribute", "object", "label")
    }
    variants, products = shared_rows(columns, shop, settings, trained, "group_column" in given)
    style = text_style(path, columns.delimiter, settings.encoding) if columns.delimiter else None
    places, rows = defaultdict[int, deque[int]](deque), []
    for index, number in enumerate(columns.rows):
        places[number].append(index)
    width = max([len(columns.header), *(max(cells) + 1 for _, cells in columns.written)])
    for number, written in columns.written:
        cells = [written.get(place) for place in range(width)]
        if style:
            cells = style.with_line_ends(number, cells)
        elif is_too_deep(cells):
            raise UserError(f"{path}, row {number}: {TOO_DEEP}.")
        cells = with_numbers(cells)
        if not places[number]:
            rows.append(CatalogueRow(number, cells))
            continue
        at = places[number].popleft()
        said = {role: each[at] for role, each in labels.items()}
        ids = variants[at], products[at]
        rows.append(CatalogueRow(number, cells, photos[at], said, *ids, product_photos.get(at, [])))
    header = [*columns.header, *[""] * (width - len(columns.header))]
    return Catalogue(header, rows, {role: columns.titles[role] for role in labels}, style)


def _photos(columns: Columns, locator: Locator) -> list[list[str]]:
    """Return the files of each row's photos, or of its box in each."""
    found = photos_in(columns, locator, None)
    photos = [[(locator.root / path).as_posix() for path in own] for own in found]
    for index, own in enumerate(photos if columns.roles("box") else ()):
        box = box_in(columns, index)
        own[:] = filter(None, (crops(Path(photo), [box])[1][0] for photo in own if box))
    return photos


def _gallery(columns: Columns, locator: Locator) -> list[list[str]]:
    """Return the file of the product's photo on each row. A user need not have these."""
    cells, files = columns.texts(columns.layout.gallery), {}
    with suppress(UserError):
        for cell, path in locator.find(filter(None, cells), columns.path, None).items():
            file = (locator.root / path).as_posix()
            files[cell] = [file] if os.path.isfile(file) else []  # noqa: PTH113  It never raises.
    return [files.get(cell, []) for cell in cells]
