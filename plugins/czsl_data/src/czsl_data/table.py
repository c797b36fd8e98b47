"""The data format of a table with a row per photo."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from czsl_core import DataFormat, DataSettings, Records, UserError, utils
from czsl_data.cells import TABLE_SUFFIXES, TEXT_SUFFIXES
from czsl_data.columns import Columns, NoHeader, read_columns
from czsl_data.locating import Locator
from czsl_data.objects import store
from czsl_data.table_files import chosen_tables, tables_in

logger = logging.getLogger(__name__)

_AS_TEXT = re.compile("^'(?=[-=+@＝＋－＠])")
"""The mark that keeps a spreadsheet from taking a label for a formula, as czsl's own CSVs have."""


class LabelTable(DataFormat):
    """A table file, or a folder with one named `labels` or `metadata`, or with some per split."""

    priority = -2

    def recognises(self, path: Path) -> bool:
        return bool(tables_in(path)) if path.is_dir() else path.suffix.lower() in TABLE_SUFFIXES

    def store(self, data: object) -> Path | None:
        return store(data)

    def read(self, path: Path, settings: DataSettings) -> Records:
        tables, wanted = chosen_tables(path), _wanted(settings)
        locator = Locator(path if path.is_dir() else path.parent, settings.image_folder)
        found: list[_Record] = []
        reading = {
            "tables": utils.listed(str(t.relative_to(t.parents[bool(s)])) for t, s in tables)
        }
        unlabelled = []
        for table, split in tables:
            how = {"sheet": settings.sheet, "encoding": settings.encoding}
            try:
                columns = read_columns(table, wanted, ("split", "group"), **how)
            except NoHeader:
                if split != "test" or len(tables) == 1:
                    raise
                unlabelled.append(table.name)  # As a competition's test table is.
                continue
            reading |= {role: f"the column '{title}'" for role, title in columns.titles.items()}
            found += _records(table, columns, split, locator, settings)
        if unlabelled:
            logger.warning(
                f"Left out, as it lacks the labels' columns: {utils.listed(unlabelled)}."
            )
        if settings.label_column:
            found = _cut_labels(found, path, settings)
        images, attributes, objects, splits, groups, names = (
            zip(*found, strict=True) if found else [()] * 6
        )
        implied = not any(splits) and settings.version > 1 and _splits_in_paths(images)
        if implied or (any(splits) and "split" not in reading):
            reading["split"] = "the photos' folders" if implied else "the tables' names or folders"
        if settings.image_folder:
            reading["photos"] = f"found by name in {settings.image_folder}"
        return Records(
            locator.root,
            images,
            attributes,
            objects,
            splits=implied or (splits if any(splits) else None),
            groups=groups if any(groups) else None,
            columns=names if any(names) else None,
            implied_split=bool(implied),
            reading=reading,
        )

    def read_pairs(self, path: Path) -> list[tuple[int, str, str]] | None:
        try:
            columns = read_columns(path, {"attribute": None, "object": None})
        except NoHeader as error:
            if path.suffix.lower() in set(TABLE_SUFFIXES) - set(TEXT_SUFFIXES):
                raise UserError(f"{path} needs a header with 'attribute' and 'object'.") from error
            return None
        rows = zip(columns.rows, columns.values["attribute"], columns.values["object"], strict=True)
        return [(row, str(a), str(o)) for row, a, o in rows if a or o]


class _Record(NamedTuple):
    image: str
    attribute: str
    object: str
    split: str
    group: str
    column: str


def _wanted(settings: DataSettings) -> dict[str, str | None]:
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
    wanted = {"image": settings.image_column, **labels, "group": settings.group_column}
    return wanted if settings.resplit else wanted | {"split": settings.split_column}


def _records(
    table: Path, columns: Columns, split: str | None, locator: Locator, settings: DataSettings
) -> Iterator[_Record]:
    """Yield a record for each attribute of each row. A label column's text stands as both words."""
    values, blank = columns.values, [""] * len(columns.rows)
    roles = [role for role in values if role.startswith(("attribute", "label"))]
    objects = values.get("object") or values.get("label", [])
    used = [
        bool(image and object_) and any(attributes)
        for image, object_, *attributes in zip(
            values["image"], objects, *(values[role] for role in roles), strict=True
        )
    ]
    splits = [split] * len(blank) if split else None
    splits = splits or _splits(table, values.get("split", []), columns.rows, used) or blank
    for i, group in enumerate(values.get("group", blank)):
        if isinstance(objects[i], list) and "object" in values:
            raise UserError(
                f"{table}, row {columns.rows[i]}: a photo has one object, and this has "
                f"{utils.listed(objects[i])}."
            )
        image = locator.find(values["image"][i], table, split)
        for role in roles:
            cell = values[role][i]
            for text in cell if isinstance(cell, list) else [cell]:
                object_ = objects[i] if "object" in values else text
                if settings.version > 1:
                    text, object_ = (_AS_TEXT.sub("", each) for each in (text, object_))
                yield _Record(image, text, object_, splits[i], group, role.partition(":")[2])


def _cut_labels(records: list[_Record], path: Path, settings: DataSettings) -> list[_Record]:
    labels = {each.attribute for each in records if not settings.is_missing(each.attribute)}
    place = f"the column '{settings.label_column}' of {path}"
    pairs = utils.cut_names(labels, place, settings.object_first)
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
    splits = {f: utils.split_named("".join(f.split("/")[depth : depth + 1])) for f in folders}
    if None in splits.values() or "train" not in splits.values():
        return None
    return [splits.get(image.rpartition("/")[0]) or "" for image in images]


def _splits(path: Path, cells: list[str], rows: list[int], used: list[bool]) -> list[str] | None:
    if not any(cells):
        return None
    meaning = {cell: utils.split_named(cell) or "" for cell in set(cells)}
    for cell, row, is_used in zip(cells, rows, used, strict=True):
        if is_used and not meaning[cell]:
            found = f"'{cell}'" if cell else "empty"
            raise UserError(
                f"{path}, row {row}: the split is {found}. Write train, val or test, "
                "or use --resplit to ignore the column and draw a split."
            )
    return [meaning[cell] for cell in cells]
