"""Finding the cells that lack a label, on the rows where the shop keeps one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from czsl_core import UserError, utils
from czsl_data.tables.catalogue import Catalogue
from czsl_data.tables.columns import Columns
from czsl_data.tables.headers import option_places
from czsl_data.tables.layouts import PLAIN, SHOPIFY, Layout, places_of
from czsl_data.tables.options import Options, option_key
from czsl_data.tables.products import Product, products_of
from czsl_data.tables.values import items_of, listed_labels, parsed


@dataclass(frozen=True)
class EmptyCell:
    """A cell that lacks a label. Rows are indices into the table's `Columns`."""

    role: str
    row: int
    place: int
    answered_by: Sequence[int]
    """The rows that must all have an accepted answer: a product's variants, or just this row."""
    is_blank: bool
    """False if a person has written that there is no label, as in "N/A"."""
    is_list: bool = False
    """Whether it lists those rows' answers. Otherwise they must be the same."""
    option: str = ""
    """The name of the shop's option that it holds."""
    choices: Sequence[str] = ()
    """The values that its product offers, if the product lists them."""
    siblings: Sequence[int] = ()
    """The variants that differ in no other option, with this one. No two may get one value."""


def find_empty_cells(table: Catalogue) -> list[EmptyCell]:
    """Return the empty cells of the table's columns of labels."""
    layout, products = _products(table)
    cells: list[EmptyCell] = []
    for role in table.titles:
        key = _option_key(table.columns, role)
        if key is None:
            cells += _column_cells(table, role, layout, products)
        else:
            for product in products:
                cells += _option_cells(table, role, key, product)
    return cells


def _products(table: Catalogue) -> tuple[Layout, list[Product]]:
    """Return the layout that says where labels belong, and its products."""
    columns = table.columns
    if table.shop.is_known:
        return columns.layout, _without_translations(columns, table.shop.products)
    # Shopify's export, cut down to a few columns, has no other mark.
    has_titles = all(places_of(columns.header, each) for each in (SHOPIFY.product, SHOPIFY.gallery))
    if has_titles and not columns.is_audit_sheet:
        products = products_of(replace(columns, layout=SHOPIFY), table.settings)
        later_rows = [row for product in products for row in product.rows[1:]]
        if not any(columns.values[role][row] for role in table.titles for row in later_rows):
            return SHOPIFY, products
    return PLAIN, [Product("", [row], [row]) for row in range(len(columns.rows))]


def _without_translations(columns: Columns, products: list[Product]) -> list[Product]:
    """Drop the rows that only override a product's cells for one language or store."""
    scopes = columns.texts(columns.layout.scope)
    if all(scopes):
        return products
    return [
        replace(product, variants=[row for row in product.variants if not scopes[row]])
        for product in products
        if product.own_row is None or not scopes[product.own_row]
    ]


def _option_key(columns: Columns, role: str) -> str | None:
    """Return the option that a role is read from, or None if it has an ordinary column."""
    place = columns.places[role]
    if role in columns.option_names:
        return option_key(columns.option_names[role])
    is_packed = place.index in places_of(columns.header, columns.layout.packed_options)
    if is_packed and len(place.fields) == 1:
        return option_key(place.fields[0])
    if place.fields:
        raise UserError(
            f"--fill cannot write to '{columns.titles[role]}', which is a field of a record. "
            "Without --fill, the answers get columns of their own."
        )
    if not is_packed and place.index in option_places(columns.header):
        return option_key(columns.titles[role])  # No product has an option there.
    return None


def _column_cells(
    table: Catalogue, role: str, layout: Layout, products: Sequence[Product]
) -> Iterator[EmptyCell]:
    columns = table.columns
    place = columns.places[role].index
    is_of_products = _is_of_products(columns, role, layout, products)
    answered_by: dict[int, list[int]] = {}
    for product in products:
        if not is_of_products:
            answered_by |= {row: [row] for row in product.variants}
        elif product.own_row is not None:
            answered_by[product.own_row] = product.variants or [product.own_row]
        elif not product.is_orphan:
            answered_by |= {row: [row] for row in product.variants if row not in columns.variations}
    for row, rows in answered_by.items():
        texts = items_of(parsed(columns.cells[row].get(place)))
        if texts is not None and all(map(table.settings.is_missing, texts)):
            yield EmptyCell(role, row, place, rows, is_blank=not texts)


def _is_of_products(
    columns: Columns, role: str, layout: Layout, products: Sequence[Product]
) -> bool:
    """Return whether a column is filled once for a product, where that has a row of its own."""
    if role == "object":
        return True
    if layout.product_columns and re.search(layout.product_columns, columns.titles[role], re.I):
        return True
    # The shop does not know this column, so its other cells say where it is kept.
    place = columns.places[role].index
    is_on_own_rows = False
    for product in products:
        others = [row for row in product.variants if row != product.own_row]
        if product.own_row is None or not others:
            continue
        if any(columns.text(row, place) for row in others):
            return False
        is_on_own_rows |= bool(columns.text(product.own_row, place))
    return is_on_own_rows


def _option_cells(table: Catalogue, role: str, key: str, product: Product) -> Iterator[EmptyCell]:
    """Yield a product's empty values of one option. If it lacks the option, it has none."""
    layout = table.columns.layout
    options = table.shop.options

    def has_option(row: int) -> bool:
        option = options[row].get(key)
        return option is not None and (option.is_named_here or layout.names_options_once)

    def is_empty(row: int) -> bool:
        return table.settings.is_missing(options[row][key].value)

    def cell(row: int) -> EmptyCell:
        option = options[row][key]
        return EmptyCell(role, row, option.place, [row], not option.value, option=option.name)

    variants = list(filter(has_option, product.variants))
    choices = []
    own_row = product.own_row
    if layout.lists_options and own_row is not None and has_option(own_row):
        if is_empty(own_row):
            answered_by = product.variants or [own_row]
            yield replace(cell(own_row), answered_by=answered_by, is_list=bool(variants))
        else:
            [choices] = listed_labels([options[own_row][key].value], commas=True)

    by_other_options = defaultdict(list)
    for row in variants:
        by_other_options[_other_options(options[row], key)].append(row)
    for rows in by_other_options.values():
        siblings = rows if layout.one_row_per_variant else []
        for row in filter(is_empty, rows):
            yield replace(cell(row), choices=choices, siblings=siblings)


def _other_options(options: Options, key: str) -> frozenset[tuple[str, str]]:
    return frozenset(
        (other, utils.label_key(option.value)) for other, option in options.items() if other != key
    )
