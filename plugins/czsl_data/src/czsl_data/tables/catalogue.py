"""A table whose photos are to be tagged: all its cells, and any labels that it has."""

import os
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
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
from czsl_data.tables.products import Product
from czsl_data.tables.run_columns import columns_for_run
from czsl_data.tables.sharing import shared_rows
from czsl_data.tables.shops import Shop
from czsl_data.tables.text_file import TextFile, TextTable
from czsl_data.tables.values import TOO_DEEP, is_too_deep


@dataclass(frozen=True)
class CatalogueRow:
    number: int
    """As an editor shows it."""
    cells: dict[int, Any]
    """The cells that the file has, by their place in the header."""
    index: int | None = None
    """Its place in the table's `Columns`. A blank row, or the header again, has none."""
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
    """As wide as the longest row."""
    rows: list[CatalogueRow]
    titles: dict[str, str]
    """By role, the title of each column of labels that the table has."""
    columns: Columns
    shop: Shop
    settings: DataSettings
    text: TextTable | None
    """The file as it was saved, if it is delimited text."""

    @property
    def path(self) -> Path:
        return self.columns.path


def is_table(path: Path) -> bool:
    """Return whether a path is named as a table's file is."""
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def read_catalogue(
    path: Path, settings: DataSettings, trained: Dataset, given: Collection[str] = ()
) -> Catalogue:
    """Read a table that a run is to tag.

    Args:
        path: The table.
        settings: How to read it.
        trained: The run's data.
        given: The names of the settings that the user gave for this table. It may lack any column
            that they do not name, but for that of the photos.
    """
    columns, shop = columns_for_run(path, settings, trained, given)
    locator = Locator(path.parent, settings.image_folder)
    photos = _photos(columns, locator)
    product_photos = _add_galleries(photos, shop.products, _gallery(columns, locator))
    labels = {
        role: _given_labels(columns, role, settings)
        for role in columns.roles("attribute", "object", "label")
    }
    variants, products = shared_rows(columns, shop, settings, trained, "group_column" in given)
    text = None
    if columns.delimiter:
        file = TextFile.read(path, settings.encoding)
        text = TextTable.cut(file, columns.written, columns.delimiter, columns.is_quoted)

    # The annotations of a Label Studio task are rows with one number.
    indices: dict[int, deque[int]] = defaultdict(deque)
    for index, number in enumerate(columns.rows):
        indices[number].append(index)
    rows = []
    for number, cells in columns.written:
        if number <= columns.header_row or not cells:
            continue
        if text:
            cells = dict(enumerate(map(text.text_of, text.rows[number])))
        elif is_too_deep(cells):
            raise UserError(f"{path}, row {number}: {TOO_DEEP}.")
        else:
            cells = with_numbers(cells)
        if not indices[number]:
            rows.append(CatalogueRow(number, cells))
            continue
        index = indices[number].popleft()
        row = CatalogueRow(
            number,
            cells,
            index,
            photos=photos[index],
            labels={role: labels[role][index] for role in labels},
            variant=variants[index],
            product=products[index],
            product_photos=product_photos.get(index, []),
        )
        rows.append(row)
    width = max(max(row.cells) + 1 for row in rows)
    header = columns.header + [""] * (width - len(columns.header))
    titles = {role: columns.titles[role] for role in labels}
    return Catalogue(header, rows, titles, columns, shop, settings, text)


def _given_labels(columns: Columns, role: str, settings: DataSettings) -> list[list[str]]:
    return [
        [label for label in labels if not settings.is_missing(label)]
        for labels in labels_in(columns, role)
    ]


def _photos(columns: Columns, locator: Locator) -> list[list[str]]:
    """Return the files of each row's photos, or of its box in each."""
    found = photos_in(columns, locator, None)
    photos = [[(locator.root / path).as_posix() for path in paths] for paths in found]
    if not columns.roles("box"):
        return photos
    boxed: list[list[str]] = [[] for _ in photos]
    for index, files in enumerate(photos):
        box = box_in(columns, index)
        if box is None:
            continue
        for file in files:
            _, [crop] = crops(Path(file), [box])
            if crop:
                boxed[index].append(crop)
    return boxed


def _gallery(columns: Columns, locator: Locator) -> list[list[str]]:
    """Return the file of the product's photo on each row. A user need not have these."""
    cells = columns.texts(columns.layout.gallery)
    try:
        paths = locator.find(filter(None, cells), columns.path, None)
    except UserError:
        paths = {}
    files = {}
    for cell, path in paths.items():
        if os.path.isfile(locator.root / path):  # noqa: PTH113  It never raises.
            files[cell] = [(locator.root / path).as_posix()]
    return [files.get(cell, []) for cell in cells]


def _add_galleries(
    photos: list[list[str]], products: Sequence[Product], gallery: list[list[str]]
) -> dict[int, list[str]]:
    """Give the rows of no variant their gallery's photo, and return the `product_photos`."""
    product_photos: dict[int, list[str]] = {}
    for product in products:
        for index in set(product.rows) - set(product.variants):
            photos[index] = photos[index] or gallery[index]
        if not any(photos[index] for index in product.rows):
            files = [file for index in product.rows for file in gallery[index]]
            product_photos |= dict.fromkeys(product.rows, files)
    return product_photos
