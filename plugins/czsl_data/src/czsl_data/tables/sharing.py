"""Which rows of a table that is tagged get one answer.

The rows of one variant share every label, and a product's variants share the object. Only the
shop's own ids and a column that the user names say which rows those are. A barcode or a part
number never does, as different products may have the same.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from czsl_core import Dataset, DataSettings, utils
from czsl_data.splits.components import group_ids
from czsl_data.tables.columns import Columns
from czsl_data.tables.headers import name_key
from czsl_data.tables.ids import id_key, is_id, is_sure_id
from czsl_data.tables.layouts import OPTION_VALUE, Titles, places_of
from czsl_data.tables.shops import Shop

logger = logging.getLogger(__name__)

_AGREEING = 0.98
"""The share of a column's groups that must have had one label in training, for new ones to."""
_OF_PRODUCTS = re.compile("parent|handle|spu|group|style|listing")
"""In the title of a group column, what says that a group has several variants."""
_NAMES = ("Title", "Name", "Product name", "Product title")

Ids = list[str]
"""Each row's id, or "" for none."""


def shared_rows(
    columns: Columns, shop: Shop, settings: DataSettings, trained: Dataset, is_named: bool
) -> tuple[list[int], list[int]]:
    """Return a number for each row's variant, and one for its product.

    Args:
        columns: The table.
        shop: Its products.
        settings: How it was read.
        trained: The run's data. An id whose photos had different labels there shares none here.
        is_named: Whether the user gave the group column for this table, and not for the run.
    """
    count = len(columns.rows)
    if not settings.group_column:
        return list(range(count)), list(range(count))
    group = columns.titles.get("group")
    if group and group != columns.titles.get("shop"):
        variants, products = _by_group(columns, settings, trained, is_named)
        used = [group]
    else:
        variants, products, used = _by_own_ids(columns, shop, settings, trained)
        _report_unused(columns, settings, used)
    of_variants = group_ids(count, [variants]).tolist()
    of_products = group_ids(count, [variants, products]).tolist()
    if len(set(of_products)) < count:
        logger.info(
            f"Rows of one product, by {utils.listed(used)}, are answered together. "
            "--group-column none answers each alone."
        )
    return of_variants, of_products


def _by_group(
    columns: Columns, settings: DataSettings, trained: Dataset, is_named: bool
) -> tuple[Ids, Ids]:
    if is_named:
        ids = [id_key(text) if is_id(text, settings) else "" for text in columns.values["group"]]
        return ids, ids
    # The column was named to keep a split honest, so its groups may be wider than a variant.
    title = columns.titles["group"]
    ids = _sure(columns.values["group"], settings)
    agreement = _agreement(trained, title)
    variants = products = [""] * len(columns.rows)
    if agreement.labels and not _OF_PRODUCTS.search(name_key(title)):
        variants = _undisputed(ids, columns)
    if agreement.object:
        products = ids
    return variants, products


def _by_own_ids(
    columns: Columns, shop: Shop, settings: DataSettings, trained: Dataset
) -> tuple[Ids, Ids, list[str]]:
    """Return each row's variant and product, and the titles of the columns that say so."""
    layout = columns.layout
    used = []
    variants = [""] * len(columns.rows)
    products = [""] * len(columns.rows)
    product_title = columns.titles.get("shop") or _title(columns, layout.product)
    if product_title and _agreement(trained, product_title).object:
        used.append(product_title)
        if layout.product:
            products = _sure(columns.texts(layout.product), settings)
        for number, product in enumerate(shop.products):
            for row in product.rows:
                if not layout.product:
                    products[row] = str(number)
                if layout.gallery and len(product.variants) == 1:  # Its photos show just that one.
                    variants[row] = products[row]
    variant_title = _title(columns, layout.variant)
    if layout.one_row_per_variant or not variant_title:
        return variants, products, used
    if _agreement(trained, variant_title).labels:
        variants = _undisputed(_sure(columns.texts(layout.variant), settings), columns)
        if _has_repeats(variants):
            used.append(variant_title)
    return variants, products, used


def _title(columns: Columns, titles: Titles) -> str | None:
    return next((columns.header[place] for place in places_of(columns.header, titles)), None)


def _sure(texts: Sequence[str], settings: DataSettings) -> Ids:
    return [id_key(text) if is_sure_id(text, settings) else "" for text in texts]


def _has_repeats(ids: Ids) -> bool:
    filled = list(filter(None, ids))
    return len(set(filled)) < len(filled)


def _undisputed(ids: Ids, columns: Columns) -> Ids:
    """Drop each id whose rows differ in another id, in their name or in an option."""
    layout = columns.layout
    others = {columns.places[role].index for role in columns.roles("product")}
    others.update(places_of(columns.header, (*layout.product, *OPTION_VALUE, *_NAMES)))
    if columns.roles("group"):
        others.update(places_of(columns.header, layout.variant))
    if layout.children:  # Magento has a row for each language, with the name in it.
        others.difference_update(places_of(columns.header, _NAMES))
    others.discard(columns.places["image"].index)
    cells = defaultdict(set)
    for row, name in enumerate(ids):
        if name:
            for place in others:
                cells[name, place].add(id_key(columns.text(row, place)))
    disputed = {name for (name, _), texts in cells.items() if len(texts - {""}) > 1}
    return ["" if name in disputed else name for name in ids]


class _Agreement(NamedTuple):
    """What the photos of one group nearly always had in common."""

    labels: bool
    object: bool


def _agreement(trained: Dataset, title: str) -> _Agreement:
    """Return what the groups of the column `title` agreed on in a run's data."""
    wanted_kind = name_key(title)
    column_of = trained.vocabulary.column_of
    pairs_by_group = defaultdict(list)
    for digest, (attribute, object_) in zip(trained.digests, trained.labels.tolist(), strict=True):
        for kind, name in trained.group_names.get(digest, ()):
            if kind == wanted_kind:
                pairs_by_group[name, column_of[attribute]].append((attribute, object_))
    groups = [pairs for pairs in pairs_by_group.values() if len(pairs) > 1]
    one_attribute = sum(len({attribute for attribute, _ in pairs}) == 1 for pairs in groups)
    one_object = sum(len({object_ for _, object_ in pairs}) == 1 for pairs in groups)
    enough = _AGREEING * len(groups)
    return _Agreement(min(one_attribute, one_object) >= enough, one_object >= enough)


def _report_unused(columns: Columns, settings: DataSettings, used: Sequence[str]) -> None:
    for role in columns.roles("product"):
        title = columns.titles[role]
        if title not in used and _has_repeats(_sure(columns.values[role], settings)):
            logger.info(
                f"No label is shared by '{title}', as different products may have one value there. "
                f"If each value is one variant, give --group-column '{title}'."
            )
