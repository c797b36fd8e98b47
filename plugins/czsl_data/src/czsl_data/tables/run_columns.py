"""Finding, in a table that is tagged, the columns that hold what a run answers."""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from czsl_core import Dataset, DataSettings, UserError, utils
from czsl_data.tables.columns import Columns, read_columns
from czsl_data.tables.headers import NoHeader, name_key
from czsl_data.tables.labels import labels_in
from czsl_data.tables.layouts import are_product_kinds, places_of
from czsl_data.tables.options import option_key, option_names
from czsl_data.tables.shops import Shop
from czsl_data.tables.table import refuse_product_kinds, wanted_columns

logger = logging.getLogger(__name__)

Wanted = dict[str, str | None]
"""The column for each role, or None for a usual one."""


def columns_for_run(
    path: Path, settings: DataSettings, trained: Dataset, given: Collection[str]
) -> tuple[Columns, Shop]:
    """Read a table by the titles of a run's own.

    Args:
        path: The table.
        settings: How to read it.
        trained: The run's data.
        given: The names of the settings that the user gave for this table. Their columns must
            be there.
    """
    named = {name.partition("_")[0] for name in given if name.endswith(("_column", "_columns"))}
    optional = [kind for kind in ("attribute", "object") if kind not in named]

    def read(wanted: Wanted) -> tuple[Columns, Shop]:
        columns = read_columns(
            path, wanted, optional, sheet=settings.sheet, encoding=settings.encoding, all_cells=True
        )
        return columns, Shop(columns, settings)

    image = settings.image_column or trained.titles.get("image")
    try:
        columns, shop = read({"image": image})
    except NoHeader:
        if "image" in named or image is None:
            raise
        image = None
        columns, shop = read({"image": image})
    if not columns.rows:
        raise UserError(f"{path} has a header, and no rows.")
    is_gallery = columns.places["image"].index in places_of(columns.header, columns.layout.gallery)
    if is_gallery and not settings.image_column:
        image = None  # This table may have its variants' own photos.

    wanted = {"image": image} | _wanted(columns, shop, settings, trained, named)
    columns, shop = read(wanted)
    columns = shop.with_options(optional, option_names(trained.titles))
    if "object" in named:
        refuse_product_kinds(columns)
    columns = _without_strange_columns(columns, wanted, trained, named)
    _report_loose_rows(columns, shop)
    has_every_attribute = len(columns.roles("attribute", "label")) >= len(
        trained.vocabulary.columns
    )
    return shop.completed(columns, has_every_attribute), shop


def _report_loose_rows(columns: Columns, shop: Shop) -> None:
    """Say which variants take nothing from their product, and why."""
    if columns.has_unlinked_variations:
        logger.warning(
            "Variations take nothing from their products, as no column has a title that czsl knows "
            "for WooCommerce's 'Parent'. Export the products in English."
        )
    loose = {row for product in shop.products if product.is_orphan for row in product.rows}
    if columns.layout.gallery:  # A later variant's options are named on its product's row.
        loose.update(row for row, options in enumerate(shop.options) if "" in options)
    if loose:
        numbers = utils.listed(str(columns.rows[row]) for row in sorted(loose))
        logger.warning(
            f"The product of the variant in row {numbers} has no row in the table, or several. "
            "Nothing is taken from it."
        )


def _wanted(
    columns: Columns, shop: Shop, settings: DataSettings, trained: Dataset, named: Collection[str]
) -> Wanted:
    """Return the columns to read beside the photos'. `columns` need have only those."""
    places = {name_key(title): place for place, title in enumerate(columns.header)}
    options = {key for own in shop.options for key in own}

    def is_there(title: str, role: str) -> bool:
        place = places.get(name_key(title), places.get(name_key(title.partition(".")[0])))
        if place is None:
            return role.startswith(("attribute", "object")) and option_key(title) in options
        cells = [columns.text(row, place) for row in range(len(columns.rows))]
        return role != "object" or not are_product_kinds(cells)

    wanted: Wanted = {}
    for role, title in wanted_columns(settings).items():
        kind = role.partition(":")[0]
        if kind in ("image", "split"):
            continue
        titles = title or trained.titles.get(role), option_names(trained.titles).get(role)
        found = [each for each in titles if each and (kind in named or is_there(each, role))]
        if found or role in ("attribute", "object"):
            wanted[role] = next(iter(found), None)
    return wanted


def _without_strange_columns(
    columns: Columns, wanted: Wanted, trained: Dataset, named: Collection[str]
) -> Columns:
    """Drop each column that was found by a usual name or by number, and holds something else."""
    attributes = set(map(utils.label_key, trained.vocabulary.cells))
    objects = set(map(utils.label_key, trained.vocabulary.objects))
    earlier = option_names(trained.titles)
    titles = dict(columns.titles)
    for role in columns.roles("attribute", "object"):
        option = columns.option_names.get(role)
        is_numbered = option is not None and columns.places[role].option is None
        if wanted[role] and not is_numbered:
            continue
        found = {utils.label_key(label) for own in labels_in(columns, role) for label in own}
        is_strange = bool(found) and found.isdisjoint(objects if role == "object" else attributes)
        if option and is_numbered and role in earlier:
            is_same = option_key(option) == option_key(earlier[role])
            is_strange = not is_same and (is_strange or role.partition(":")[0] not in named)
        if is_strange:
            logger.info(f"'{option or titles[role]}' is not what the run answers, and is not used.")
            del titles[role]
    return replace(columns, titles=titles)
