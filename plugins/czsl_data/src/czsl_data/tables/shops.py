"""Shop exports, in which a product's variants have rows of their own that repeat little of it.

A variant takes its product's object. It takes an attribute or a photo only where that can be of
no other variant.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from czsl_core import DataSettings
from czsl_core.utils import label_key
from czsl_data.tables.columns import Columns
from czsl_data.tables.labels import labels_in
from czsl_data.tables.layouts import PLAIN, places_of
from czsl_data.tables.options import (
    Options,
    chosen_options,
    is_colour,
    is_size,
    option_key,
    options_of,
)
from czsl_data.tables.photo_index import count_photo_suffixes
from czsl_data.tables.products import Product, products_of

Labels = frozenset[str]
"""The `label_key` of each label in one cell."""


class Shop:
    """A table's products and options. A table of no known layout has no rows that go together."""

    def __init__(self, columns: Columns, settings: DataSettings) -> None:
        self._columns = columns
        self._settings = settings
        self.is_known = columns.layout is not PLAIN and not columns.is_audit_sheet
        self.products: list[Product] = []
        if self.is_known:
            self.products = products_of(columns, settings)
        elif columns.has_options:
            self.products = [Product("", [row], [row]) for row in range(len(columns.rows))]
        self.options = options_of(columns, self.products) if self.products else []

    def with_options(
        self, optional: Sequence[str], earlier: Mapping[str, str] | None = None
    ) -> Columns:
        """Return the table with the values of the options in use. See `chosen_options`."""
        columns = self._columns
        if not columns.has_options:
            return columns
        titles = dict(columns.titles)
        values = dict(columns.values)
        names = {}
        for role, name in chosen_options(columns, self.options, optional, earlier or {}).items():
            is_by_name = columns.places[role].option is not None
            if name is None and is_by_name:
                del titles[role], values[role]
                continue
            key = option_key(name or titles[role])
            values[role] = [each[key].value if key in each else "" for each in self.options]
            if name:
                names[role] = name
            if name and is_by_name:
                titles[role] = name
        return replace(columns, titles=titles, values=values, option_names=names)

    def completed(self, columns: Columns, has_every_attribute: bool = True) -> Columns:
        """Fill the variants' empty cells from their products, and say why some stay empty.

        Args:
            columns: The result of `with_options`.
            has_every_attribute: False if the variants may differ in one that has no column.
        """
        if not self.is_known:
            return columns
        completion = _Completion(columns, self.options, self._settings, self.products)
        for product in self.products:
            completion.complete(product, has_every_attribute)
        titles = dict(columns.titles)
        values = completion.values
        layout = columns.layout
        id_places = places_of(columns.header, layout.product + layout.parent + layout.children)
        if id_places:
            names = {row: product.name for product in self.products for row in product.rows}
            titles.setdefault("shop", columns.header[id_places[0]])
            values["shop"] = [names[row] for row in range(len(columns.rows))]
        return replace(columns, titles=titles, values=values, gaps=completion.gaps)


class _Completion:
    """A table's values while they are filled in, product by product."""

    def __init__(
        self,
        columns: Columns,
        options: Sequence[Options],
        settings: DataSettings,
        products: Sequence[Product],
    ) -> None:
        self.columns = columns
        self.options = options
        self.settings = settings
        self.values = {role: list(cells) for role, cells in columns.values.items()}
        self.gaps: dict[int, str] = {}
        self.labels = {
            role: [self._keys(own) for own in labels_in(columns, role)]
            for role in columns.roles("attribute", "label")
        }
        self.gallery = columns.values["image"]
        if places_of(columns.header, columns.layout.gallery):
            self.gallery = columns.texts(columns.layout.gallery)
        later = [row for each in products for row in each.variants if row != each.own_row]
        self.of_variants = {
            role
            for role, labels in self.labels.items()
            if role in columns.option_names or any(labels[row] for row in later)
        }
        """The roles whose column is filled variant by variant."""

    def _keys(self, labels: Sequence[str]) -> Labels:
        return frozenset(label_key(each) for each in labels if not self.settings.is_missing(each))

    def complete(self, product: Product, has_every_attribute: bool) -> None:
        listed: dict[str, Labels] = {}
        if product.own_row is not None:
            for role in self.columns.roles("object", "split", "group"):
                cells = self.values[role]
                for row in product.rows:
                    cells[row] = cells[row] or cells[product.own_row]
            for role in self.labels:
                listed |= self._hand_down(product, product.own_row, role)
        if self.columns.layout.one_row_per_variant or product.own_row is not None:
            self._share_photos(product, listed, has_every_attribute)
        self._explain_gaps(product)

    def _hand_down(self, product: Product, source: int, role: str) -> dict[str, Labels]:
        """Give the variants their product's attribute. Return it instead if it lists theirs."""
        labels = self.labels[role]
        cells = self.values[role]
        given = labels[source]
        is_variant = source in product.variants
        if not given or (is_variant and role in self.of_variants):
            return {}
        if len(given) > 1 and product.variants != [source]:
            labels[source] = frozenset()
            cells[source] = ""
            self.gaps[source] = "of products that list their variants' attributes"
            return {} if is_variant else {role: given}
        is_disputed = any(labels[row] and labels[row] != given for row in product.variants)
        if is_disputed or (is_variant and self._may_vary(product, source, role)):
            return {}
        for row in product.rows:
            if not cells[row]:
                labels[row] = given
                cells[row] = cells[source]
        return {}

    def _may_vary(self, product: Product, source: int, role: str) -> bool:
        """Return whether a cell on the first variant's row may be true of that variant alone."""
        title = self.columns.titles[role]
        is_option = any(key and option_key(title).startswith(key) for key in self.options[source])
        looks = {self._visible_options(row) for row in product.variants}
        return len(looks) > 1 and (is_option or is_colour(title))

    def _visible_options(self, row: int) -> Hashable:
        """Return a variant's options but for sizes, or its row if they do not describe it."""
        options = self.options[row]
        visible = {key: label_key(each.value) for key, each in options.items() if not is_size(key)}
        is_described = any(each.value for each in options.values()) and all(visible.values())
        if is_described and self.columns.layout.one_row_per_variant:
            return frozenset(visible.items())
        return row

    def _look(self, row: int, is_listed: bool, has_every_attribute: bool) -> Hashable:
        """Return a key that two variants share only if one photo can show both."""
        labels = tuple(each[row] for each in self.labels.values())
        if has_every_attribute and all(labels):
            return labels
        if is_listed:
            return labels, row
        return labels, self._visible_options(row)

    def _share_photos(
        self, product: Product, listed: Mapping[str, Labels], has_every_attribute: bool
    ) -> None:
        images = self.values["image"]
        looks: dict[Hashable, list[int]] = {}
        for row in product.variants:
            looks.setdefault(self._look(row, bool(listed), has_every_attribute), []).append(row)
        shown = [images[row] for row in product.variants if images[row]]
        lacking = [rows for rows in looks.values() if not any(images[row] for row in rows)]
        for rows in looks.values():
            photos = [images[row] for row in rows if images[row]]
            is_labelled = bool(self.labels) and all(each[rows[0]] for each in self.labels.values())
            if photos and (is_labelled or photos.count(photos[0]) == len(photos)):
                for row in rows:
                    images[row] = images[row] or photos[0]
        # A product may list values that no variant's row has.
        unshown = [
            own.difference(*(self.labels[role][row] for row in product.variants if images[row]))
            for role, own in listed.items()
            if any(self.labels[role][row] for row in product.variants) or len(listed) == 1
        ]
        if len(lacking) == 1 and all(len(values) < 2 for values in unshown):
            photo = self._product_photo(product)
            if not any(_may_show(photo, other) for other in shown):
                for row in lacking[0]:
                    images[row] = photo

    def _product_photo(self, product: Product) -> Any:
        if product.own_row is None:
            return ""
        rows = [product.own_row]
        if self.columns.layout.gallery:
            rows += product.rows
        return next((self.gallery[row] for row in rows if self.gallery[row]), "")

    def _explain_gaps(self, product: Product) -> None:
        variants = set(product.variants)
        has_photo = bool(self._product_photo(product))
        for row in product.rows:
            if row in self.gaps:
                continue
            lacks = [role for role, labels in self.labels.items() if not labels[row]]
            options = [self.columns.option_names.get(role) for role in lacks]
            if row not in variants and row != product.own_row:
                self.gaps[row] = "of a product's gallery, which are no variant's"
            elif options and all(options) and len(lacks) == len(self.labels):
                self.gaps[row] = f"without the option '{options[0]}'"
            elif has_photo and not self.values["image"][row]:
                self.gaps[row] = "without a photo, whose product's photo may show another variant"
            elif product.is_orphan:
                self.gaps[row] = "of variants whose product's row is not in the table"


def _may_show(photo: Any, other: Any) -> bool:
    """Return whether a product's cell of photos may hold another variant's."""
    text = str(photo)
    return count_photo_suffixes(text) > 1 or text.partition("?")[0] in str(other)
