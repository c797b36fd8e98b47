"""Which rows of a shop's export are one product's, by the ids that its layout has."""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from czsl_core import DataSettings
from czsl_data.tables.columns import Columns
from czsl_data.tables.ids import id_key, is_id
from czsl_data.tables.layouts import OPTION_NAME, OPTION_VALUE, Titles, places_of

_CHILD = re.compile(r"(?:^|[|,])sku=([^,|]+)")


@dataclass(frozen=True)
class Product:
    """A product. Its rows are indices into the table's `Columns`."""

    name: str
    """Its id, or "" if it has none."""
    rows: list[int]
    variants: list[int]
    """Of those, the rows of what is sold. Any others are `own_row`, or hold a gallery's photos."""
    own_row: int | None = None
    """The row with what holds for all its variants, if it has one."""
    is_orphan: bool = False
    """Whether its variants name a product's row that is not in the table, or fits several."""


def products_of(columns: Columns, settings: DataSettings) -> list[Product]:
    """Return the products, of which each row is in one."""
    if columns.layout.product:
        return _by_shared_id(columns, settings)
    return _by_reference(columns, settings)


def _ids(columns: Columns, titles: Titles, settings: DataSettings) -> list[str]:
    return [text if is_id(text, settings) else "" for text in columns.texts(titles)]


def _by_shared_id(columns: Columns, settings: DataSettings) -> list[Product]:
    layout = columns.layout
    names = _ids(columns, layout.product, settings)
    grouped: dict[Hashable, list[int]] = defaultdict(list)
    for row, name in enumerate(names):
        grouped[id_key(name) or row].append(row)
    if not layout.gallery:
        return [Product(names[rows[0]], rows, rows) for rows in grouped.values()]

    option_names = places_of(columns.header, OPTION_NAME)
    of_variants = {columns.places["image"].index} - set(places_of(columns.header, layout.gallery))
    of_variants.update(places_of(columns.header, (*OPTION_VALUE, *layout.variant, *layout.photo)))
    products = []
    for rows in grouped.values():
        # The first row names the options. A spreadsheet may have sorted it down.
        named = (row for row in rows if any(columns.text(row, at) for at in option_names))
        first = next(named, rows[0])
        variants = [
            row for row in rows if row == first or any(columns.text(row, at) for at in of_variants)
        ]
        products.append(Product(names[first], rows, variants, first))
    return products


def _by_reference(columns: Columns, settings: DataSettings) -> list[Product]:
    layout = columns.layout
    skus = _ids(columns, layout.variant, settings)
    numbers = _ids(columns, layout.number, settings)
    numbers = [f"id:{id_key(number)}" if number else "" for number in numbers]
    references = _references(columns, skus, settings)
    owners = defaultdict(list)
    for row, reference in enumerate(references):
        for name in (skus[row], numbers[row]):
            if name and not reference:
                owners[id_key(name)].append(row)
    variants_of, orphans = defaultdict(list), defaultdict(list)
    for row, reference in enumerate(references):
        found = owners.get(id_key(reference), [])
        is_ambiguous = len(found) > 1 and layout.one_row_per_variant
        if found and not is_ambiguous:
            variants_of[found[0]].append(row)
        elif reference:
            orphans[reference].append(row)

    products = []
    for name, rows in orphans.items():
        # Variants whose id fits two products may be of either, so they share nothing.
        groups = [[row] for row in rows] if id_key(name) in owners else [rows]
        products += [Product(name, group, group, is_orphan=True) for group in groups]
    for row, kind in enumerate(columns.texts(layout.kind)):
        if references[row]:
            continue
        name = skus[row] or numbers[row]
        variants = variants_of[row]
        if variants or kind.lower() in ("variable", "configurable"):
            products.append(Product(name, [row, *variants], variants, row))
        else:
            products.append(Product(name, [row], [row]))
    return products


def _references(columns: Columns, skus: list[str], settings: DataSettings) -> list[str]:
    """Return the id of each row's product's row, or "" for a row that is no variant."""
    if columns.layout.parent:
        return _ids(columns, columns.layout.parent, settings)
    parents: dict[str, str] = {}
    for sku, children in zip(skus, columns.texts(columns.layout.children), strict=True):
        for child in _CHILD.findall(children):
            parents.setdefault(id_key(child), sku)
    return [parents.get(id_key(sku), "") for sku in skus]
