"""The data format of a table with a row per photo."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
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

Table = tuple[Columns, list[Entry]]
"""A table's columns, and its photos."""

_NAMED_ROLES = ("image", "attribute", "object", "label", "split", "group", "box")


class LabelTable(DataFormat):
    """A table file, or a folder with one named `labels` or `metadata`, or with some per split."""

    priority = -2

    def recognises(self, path: Path) -> bool:
        if path.is_dir():
            return bool(tables_in(path))
        return path.suffix.lower() in TABLE_SUFFIXES

    def store(self, data: object) -> Path | None:
        return store(data)

    def read(
        self, path: Path, settings: DataSettings, earlier: Mapping[str, str] | None = None
    ) -> Records:
        """Read the tables. `earlier` has the titles of the data of a run that these are for."""
        left_out: Counter[str] = Counter()
        root, tables = read_tables(path, settings, left_out, earlier=earlier)
        titles: dict[str, str] = {}
        options: dict[str, str] = {}
        records: list[_Record] = []
        for columns, entries in tables:
            titles |= {role: columns.titles[role] for role in columns.roles(*_NAMED_ROLES)}
            options |= columns.option_names
            records += chain.from_iterable(map(_records, entries))
        is_sheet = any(columns.is_audit_sheet for columns, _ in tables)
        if is_sheet:  # Its columns hold what the run read.
            options = option_names(earlier or {})
        if settings.label_column:
            records = _cut_labels(records, path, settings)

        reading = _describe_files(path, tables)
        reading |= {role: f"the column '{title}'" for role, title in titles.items()}
        reading |= {role: f"the option '{name}'" for role, name in options.items()}
        images = [record.image for record in records]
        splits = [record.split for record in records]
        implied_splits = None
        if any(splits):
            reading.setdefault("split", "the tables' names or folders")
        else:
            whole_images = ["" if record.gap else record.image for record in records]
            implied_splits = _splits_in_paths(whole_images)
        if implied_splits:
            reading["split"] = "the photos' folders"
            splits = implied_splits
        if settings.image_folder:
            reading["photos"] = f"found by name in {settings.image_folder}"
        shared_ids = _shared_ids(tables)
        if shared_ids:
            reading["groups"] = f"a value of {' or '.join(shared_ids)}"

        kinds = {kind for record in records for kind in record.groups}
        groups = {kind: [record.groups.get(kind, "") for record in records] for kind in kinds}
        attribute_columns = [record.column for record in records]
        return Records(
            root,
            images,
            [record.attribute for record in records],
            [record.object for record in records],
            splits=splits if any(splits) else None,
            groups=groups.pop("", None),
            group_columns=groups,
            columns=attribute_columns if any(attribute_columns) else None,
            gaps=[record.gap for record in records],
            left_out=dict(+left_out),
            implied_split=bool(implied_splits),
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
        return [
            (row, _text(attribute), _text(object_))
            for row, attribute, object_ in rows
            if attribute or object_
        ]


def _describe_files(path: Path, tables: Sequence[Table]) -> dict[str, str]:
    """Return the tables' names and layouts, for `Records.reading`."""
    folder = path if path.is_dir() else path.parent
    names = [str(columns.path.relative_to(folder)) for columns, _ in tables]
    reading = {"tables": utils.listed(names)}
    layouts = {columns.layout.name for columns, _ in tables if not columns.is_audit_sheet} - {""}
    if layouts:
        reading["layout"] = utils.listed(sorted(layouts))
    return reading


def _text(cell: str | list[str]) -> str:
    return cell if isinstance(cell, str) else ", ".join(cell)


def read_tables(
    path: Path,
    settings: DataSettings,
    left_out: Counter[str],
    all_cells: bool = False,
    earlier: Mapping[str, str] | None = None,
) -> tuple[Path, list[Table]]:
    """Return the folder that paths are relative to, and each table at `path` with its photos.

    Args:
        path: A table, or a folder of tables.
        settings: How to read them.
        left_out: Counts of rows by reason, to which this adds.
        all_cells: Whether to keep the cells of the columns that are not in use.
        earlier: The titles of the data of a run that these tables are for.
    """
    files = chosen_tables(path)
    locator = Locator(path if path.is_dir() else path.parent, settings.image_folder)
    tables, unlabelled = [], []
    for file, split in files:
        if settings.split_column and not settings.resplit:
            split = None
        if settings.encoding and file.suffix.lower() in WORKBOOK_SUFFIXES + ARROW_SUFFIXES:
            raise UserError(f"--encoding is for text, and {file} is none. Leave the flag out.")
        try:
            columns = _labelled_columns(file, settings, all_cells, option_names(earlier or {}))
        except NoHeader:
            if split != "test" or len(files) == 1:
                raise
            unlabelled.append(file.name)  # As a competition's test table is.
            continue
        tables.append((columns, entries_of(columns, split, locator, settings, left_out)))
    if unlabelled:
        logger.warning(f"Left out, as it lacks the labels' columns: {utils.listed(unlabelled)}.")
    return locator.root, tables


def _labelled_columns(
    path: Path, settings: DataSettings, all_cells: bool, earlier: Mapping[str, str]
) -> Columns:
    """Read one table. `earlier` has by role the options that a run was trained on."""
    columns = read_columns(
        path,
        wanted_columns(settings),
        optional=["split"],
        sheet=settings.sheet,
        encoding=settings.encoding,
        all_cells=all_cells,
    )
    shop = Shop(columns, settings)
    columns = shop.with_options((), earlier)
    _refuse_other_options(columns, earlier)
    refuse_product_kinds(columns)
    _refuse_unlinked_variations(columns)
    return shop.completed(columns)


def _refuse_other_options(columns: Columns, earlier: Mapping[str, str]) -> None:
    """Refuse a column such as "Option1 Value" that holds another option than it did for a run."""
    for role, name in columns.option_names.items():
        is_numbered = columns.places[role].option is None
        if is_numbered and option_key(earlier.get(role, name)) != option_key(name):
            raise UserError(
                f"The run was trained on the option '{earlier[role]}', which {columns.path} lacks. "
                f"'{columns.titles[role]}' is '{name}' there. To use that, name it as the column."
            )


def _refuse_unlinked_variations(columns: Columns) -> None:
    objects = columns.values.get("object") or columns.values.get("label")
    if not objects or not columns.has_unlinked_variations:
        return
    if not all(objects[row] for row in columns.variations):
        raise UserError(
            f"{columns.path} has WooCommerce's variations, and no column that czsl knows to name "
            "their products. Export it in English, or give these columns their English titles: ID, "
            "Type, SKU, Parent, and each 'Attribute 1 name' and 'Attribute 1 value(s)'."
        )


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
    gap: str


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
        if len(sides) == 4:
            wanted |= {f"box:{index}": name for index, name in enumerate(sides)}
        else:
            wanted["box"] = settings.box_column
    if not settings.resplit:
        wanted["split"] = settings.split_column
    return wanted


def _records(entry: Entry) -> Iterator[_Record]:
    """Yield a record for each attribute. A label column's text stands as both words."""
    for role, labels in entry.labels.items():
        if role == "object":
            continue
        column = role.partition(":")[2]
        for text in labels or [""]:
            object_ = "".join(entry.labels.get("object", [text]))
            yield _Record(entry.image, text, object_, entry.split, entry.groups, column, entry.gap)


def _shared_ids(tables: Sequence[Table]) -> list[str]:
    """Return the titles of the product ids that were found unasked, and that photos share."""
    titles: dict[str, str] = {}
    photos = defaultdict(set)
    for columns, entries in tables:
        if "group" not in columns.titles:
            for role in columns.roles("product", "shop"):
                titles[name_key(columns.titles[role])] = columns.titles[role]
        for entry in entries:
            for kind, name in entry.groups.items():
                if entry.image and kind in titles:
                    photos[kind, name].add(entry.image)
    return sorted({f"'{titles[kind]}'" for (kind, _), images in photos.items() if len(images) > 1})


def _cut_labels(records: list[_Record], path: Path, settings: DataSettings) -> list[_Record]:
    labels = {each.attribute for each in records if not settings.is_missing(each.attribute)}
    place = f"the column '{settings.label_column}' of {path}"
    pairs = cut_names(labels, place, settings.object_first)
    cut = []
    for record in records:
        attribute, object_ = pairs.get(record.attribute, ("", ""))
        cut.append(record._replace(attribute=attribute, object=object_))
    return cut


def _splits_in_paths(images: Sequence[str]) -> list[str] | None:
    """Return the splits if each path's first folder, below any that all share, names one."""
    folders = {image.rpartition("/")[0] for image in images if image}
    depth = 0
    for names in zip(*(folder.split("/") for folder in folders), strict=False):
        if len(set(names)) > 1:
            break
        depth += 1
    splits = {}
    for folder in folders:
        below = folder.split("/")[depth:]
        split = split_named(below[0]) if below else None
        if split is None:
            return None
        splits[folder] = split
    if "train" not in splits.values():
        return None
    return [splits.get(image.rpartition("/")[0], "") for image in images]
