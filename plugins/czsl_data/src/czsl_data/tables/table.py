"""The data format of a table with a row per photo."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from czsl_core import DataFormat, DataSettings, Records, UserError, utils
from czsl_data.formats.folder_names import cut_names, split_named
from czsl_data.tables.cells import ARROW_SUFFIXES, TABLE_SUFFIXES, TEXT_SUFFIXES, WORKBOOK_SUFFIXES
from czsl_data.tables.columns import Columns, read_columns
from czsl_data.tables.entries import Entry, entries_of
from czsl_data.tables.headers import NoHeader, name_key
from czsl_data.tables.layouts import are_product_kinds, places_of
from czsl_data.tables.locating import Locator
from czsl_data.tables.objects import store
from czsl_data.tables.options import option_key, option_names, option_titles
from czsl_data.tables.shops import Shop
from czsl_data.tables.table_files import chosen_tables, tables_in

logger = logging.getLogger(__name__)

_NAMED_ROLES = ("image", "attribute", "object", "label", "split", "group", "box")


class LabelTable(DataFormat):
    """A table file, or a folder with one named `labels` or `metadata`, or with some per split."""

    priority = -2

    def recognises(self, path: Path) -> bool:
        return bool(tables_in(path)) if path.is_dir() else path.suffix.lower() in TABLE_SUFFIXES

    def store(self, data: object) -> Path | None:
        return store(data)

    def read(
        self, path: Path, settings: DataSettings, earlier: Mapping[str, str] | None = None
    ) -> Records:
        """Read the tables. `earlier` has the titles of the data of a run that these are for."""
        left_out: Counter[str] = Counter()
        root, tables = read_tables(path, settings, left_out, earlier=earlier)
        options = {role: name for c, _ in tables for role, name in c.option_names.items()}
        titles = {r: c.titles[r] for c, _ in tables for r in c.roles(*_NAMED_ROLES)}
        is_sheet = any(columns.is_audit_sheet for columns, _ in tables)
        if is_sheet:  # Its columns hold what the run read.
            options = option_names(earlier or {})
        files = (c.path.relative_to(path if path.is_dir() else path.parent) for c, _ in tables)
        reading = {"tables": utils.listed(map(str, files))}
        if layouts := {c.layout.name for c, _ in tables if not c.is_audit_sheet} - {""}:
            reading["layout"] = utils.listed(sorted(layouts))
        reading |= {role: f"the column '{title}'" for role, title in titles.items()}
        reading |= {role: f"the option '{name}'" for role, name in options.items()}
        found = [record for _, entries in tables for each in entries for record in _records(each)]
        if settings.label_column:
            found = _cut_labels(found, path, settings)
        images, attributes, objects, splits, groups, names = (
            zip(*found, strict=True) if found else [()] * 6
        )
        implied = not any(splits) and _splits_in_paths(images)
        if implied or (any(splits) and "split" not in reading):
            reading["split"] = "the photos' folders" if implied else "the tables' names or folders"
        if settings.image_folder:
            reading["photos"] = f"found by name in {settings.image_folder}"
        kinds = {
            kind: [each.get(kind, "") for each in groups] for kind in {k for g in groups for k in g}
        }
        if shared := _shared_ids(tables):
            reading["groups"] = f"a value of {' or '.join(shared)}"
        return Records(
            root,
            images,
            attributes,
            objects,
            splits=implied or (splits if any(splits) else None),
            groups=kinds.pop("", None),
            group_columns=kinds,
            columns=names if any(names) else None,
            left_out=dict(+left_out),
            implied_split=bool(implied),
            reading=reading,
            titles=titles | option_titles(options),
            whole=is_sheet,
        )

    def read_pairs(self, path: Path) -> list[tuple[int, str, str]] | None:
        try:
            columns = read_columns(path, {"attribute": None, "object": None})
        except NoHeader as error:
            if path.suffix.lower() in set(TABLE_SUFFIXES) - set(TEXT_SUFFIXES):
                raise UserError(f"{path} needs a header with 'attribute' and 'object'.") from error
            return None
        rows = zip(columns.rows, columns.values["attribute"], columns.values["object"], strict=True)
        return [(row, _text(a), _text(o)) for row, a, o in rows if a or o]


def _text(cell: str | list[str]) -> str:
    return cell if isinstance(cell, str) else ", ".join(cell)


def read_tables(
    path: Path,
    settings: DataSettings,
    left_out: Counter[str],
    all_cells: bool = False,
    earlier: Mapping[str, str] | None = None,
) -> tuple[Path, list[tuple[Columns, list[Entry]]]]:
    """Return the folder that paths are relative to, and each table at `path` with its photos."""
    tables, found, unlabelled = chosen_tables(path), [], []
    locator = Locator(path if path.is_dir() else path.parent, settings.image_folder)
    for table, split in tables:
        split = None if settings.split_column and not settings.resplit else split
        if settings.encoding and table.suffix.lower() in WORKBOOK_SUFFIXES + ARROW_SUFFIXES:
            raise UserError(f"--encoding is for text, and {table} is none. Leave the flag out.")
        try:
            columns = _labelled_columns(table, settings, all_cells, option_names(earlier or {}))
        except NoHeader:
            if split != "test" or len(tables) == 1:
                raise
            unlabelled.append(table.name)  # As a competition's test table is.
            continue
        found.append((columns, entries_of(columns, split, locator, settings, left_out)))
    if unlabelled:
        logger.warning(f"Left out, as it lacks the labels' columns: {utils.listed(unlabelled)}.")
    return locator.root, found


def _labelled_columns(
    path: Path, settings: DataSettings, all_cells: bool, earlier: Mapping[str, str]
) -> Columns:
    """Read one table. `earlier` has by role the options that a run was trained on."""
    how = {"sheet": settings.sheet, "encoding": settings.encoding}
    columns = read_columns(path, wanted_columns(settings), ("split",), **how, all_cells=all_cells)
    shop = Shop(columns, settings)
    columns = shop.with_options((), earlier)
    for role, name in columns.option_names.items():
        is_numbered = columns.places[role].option is None
        if is_numbered and option_key(earlier.get(role, name)) != option_key(name):
            raise UserError(
                f"The run was trained on the option '{earlier[role]}', which {path} lacks. "
                f"'{columns.titles[role]}' is '{name}' there. To use that, name it as the column."
            )
    refuse_product_kinds(columns)
    objects = columns.values.get("object") or columns.values.get("label")
    if (
        objects
        and columns.has_unlinked_variations
        and not all(objects[i] for i in columns.variations)
    ):
        raise UserError(
            f"{path} has WooCommerce's variations, and no column that czsl knows to name their "
            "products. Export it in English, or give these columns their English titles: ID, Type, "
            "SKU, Parent, and each 'Attribute 1 name' and 'Attribute 1 value(s)'."
        )
    return shop.completed(columns)


def refuse_product_kinds(columns: Columns) -> None:
    """Refuse a column of objects that holds a shop's "simple" and "variable"."""
    if are_product_kinds(columns.values.get("object", ())):
        better = [columns.header[at] for at in places_of(columns.header, columns.layout.object)]
        advice = f"Give --object-column '{better[0]}'." if better else "Use --object-column."
        raise UserError(
            f"{columns.path}: '{columns.titles['object']}' says whether a product is simple or has "
            f"variants, and not what it is. {advice}"
        )


class _Record(NamedTuple):
    image: str
    attribute: str
    object: str
    split: str
    groups: dict[str, str]
    column: str


def wanted_columns(settings: DataSettings) -> dict[str, str | None]:
    """Return the column for each role, or None for a usual one."""
    labels = {"attribute": settings.attribute_column, "object": settings.object_column}
    if settings.label_column:
        if any(labels.values()) or settings.attribute_columns:
            raise UserError("--label-column holds both words. Leave out the other label columns.")
        labels = {"label": settings.label_column}
    elif settings.object_first:
        raise UserError("--object-first is for folder names and for --label-column.")
    elif settings.attribute_columns:
        if labels.pop("attribute"):
            raise UserError("Give --attribute-column or --attribute-columns, not both.")
        labels |= {f"attribute:{name}": name for name in settings.attribute_columns}
    wanted = {"image": settings.image_column, **labels}
    if settings.group_column not in (None, "auto"):
        wanted["group"] = settings.group_column
    if settings.box_column:
        sides = [name.strip() for name in settings.box_column.split(",")]
        four = {f"box:{index}": name for index, name in enumerate(sides)}
        wanted |= four if len(sides) == 4 else {"box": settings.box_column}
    return wanted if settings.resplit else wanted | {"split": settings.split_column}


def _records(entry: Entry) -> Iterator[_Record]:
    """Yield a record for each attribute. A label column's text stands as both words."""
    for role, labels in entry.labels.items():
        for text in (labels or [""]) if role != "object" else ():
            object_ = "".join(entry.labels.get("object", [text]))
            yield _Record(
                entry.image, text, object_, entry.split, entry.groups, role.partition(":")[2]
            )


def _shared_ids(tables: Sequence[tuple[Columns, list[Entry]]]) -> list[str]:
    """Return the titles of the product ids that were found unasked, and that photos share."""
    photos, titles = defaultdict(set), dict[str, str]()
    for columns, entries in tables:
        if "group" not in columns.titles:
            titles |= {
                name_key(columns.titles[r]): columns.titles[r]
                for r in columns.roles("product", "shop")
            }
        for each in entries:
            for kind in each.groups.keys() & titles.keys() if each.image else ():
                photos[kind, each.groups[kind]].add(each.image)
    return sorted({f"'{titles[kind]}'" for (kind, _), images in photos.items() if len(images) > 1})


def _cut_labels(records: list[_Record], path: Path, settings: DataSettings) -> list[_Record]:
    labels = {each.attribute for each in records if not settings.is_missing(each.attribute)}
    place = f"the column '{settings.label_column}' of {path}"
    pairs = cut_names(labels, place, settings.object_first)
    return [
        each._replace(attribute=attribute, object=object_)
        for each in records
        for attribute, object_ in [pairs.get(each.attribute, ("", ""))]
    ]


def _splits_in_paths(images: Sequence[str]) -> list[str] | None:
    """Return the splits if each path's first folder, below any that all share, names one."""
    folders = {image.rpartition("/")[0] for image in images if image}
    levels = zip(*(folder.split("/") for folder in folders), strict=False)
    depth = sum(takewhile(bool, (len(set(names)) == 1 for names in levels)))
    splits = {f: split_named("".join(f.split("/")[depth : depth + 1])) for f in folders}
    if None in splits.values() or "train" not in splits.values():
        return None
    return [splits.get(image.rpartition("/")[0]) or "" for image in images]
