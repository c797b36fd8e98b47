"""From a table's columns to its labelled photos: what a label, a photo and a product are."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from czsl_core import DataSettings, UserError, utils
from czsl_data.formats.folder_names import split_named
from czsl_data.tables.boxes import Box, box_of, crops
from czsl_data.tables.cells import WORKBOOK_SUFFIXES
from czsl_data.tables.columns import Columns
from czsl_data.tables.headers import name_key
from czsl_data.tables.ids import is_id
from czsl_data.tables.labels import labels_in
from czsl_data.tables.layouts import places_of
from czsl_data.tables.links import photo_links
from czsl_data.tables.locating import Locator
from czsl_data.tables.photo_index import has_photo_suffix
from czsl_data.tables.values import as_written

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Entry:
    """One photo of a table's row."""

    index: int
    """The row's place in its `Columns`."""
    image: str
    labels: dict[str, list[str]]
    """By role."""
    split: str
    groups: dict[str, str]
    """By kind. That of --group-column has the kind "" too."""
    box: Box | None = None
    gap: str = ""
    """Why the row of a shop's export lacks a label, if that is known."""


def entries_of(
    columns: Columns,
    split: str | None,
    locator: Locator,
    settings: DataSettings,
    left_out: Counter[str],
) -> list[Entry]:
    """Return a table's photos.

    Args:
        columns: The table.
        split: The split that the table's name or folder gives.
        locator: Finds the photos' files.
        settings: How the table was read.
        left_out: Counts of rows by reason, to which this adds.
    """
    entries = []
    for entry in _entries(columns, split, locator, settings):
        is_complete = entry.image and _is_labelled(entry.labels)
        if is_complete or entry.index not in columns.gaps:
            entries.append(entry)
        elif entry.image and any(entry.labels.values()):
            entries.append(replace(entry, gap=columns.gaps[entry.index]))
        else:
            left_out[columns.gaps[entry.index]] += 1
    if columns.roles("annotation") and not columns.is_audit_sheet:
        entries = _agreed(entries, columns, left_out)
    kept = [entry for entry in entries if len(entry.labels.get("object", ())) < 2]
    left_out["with several objects"] += len(entries) - len(kept)
    if columns.is_audit_sheet:  # Its boxes are cut out already.
        return kept
    if columns.roles("box"):
        return _cropped(kept, locator.root, left_out)
    _notice_boxes(kept, columns)
    return kept


def _entries(
    columns: Columns, split: str | None, locator: Locator, settings: DataSettings
) -> Iterator[Entry]:
    labels = {
        role: labels_in(columns, role) for role in columns.roles("attribute", "object", "label")
    }
    photos = photos_in(columns, locator, split)
    groups = _groups(columns, settings)
    has_split_column = not split and any(columns.values.get("split", ()))
    for index, row in enumerate(columns.rows):
        row_labels = {role: column[index] for role, column in labels.items()}
        row_split = split
        if has_split_column:
            cell = columns.values["split"][index]
            row_split = split_named(cell)
            if not row_split and photos[index] and _is_labelled(row_labels):
                given = f"'{cell}'" if cell else "empty"
                raise UserError(
                    f"{columns.path}, row {row}: the split is {given}. Write train, val or test, "
                    "or use --resplit to ignore the column and draw a split."
                )
        row_groups = {kind: names[index] for kind, names in groups.items() if names[index]}
        if len(photos[index]) > 1:
            row_groups["gallery"] = (locator.root / photos[index][0]).as_posix()
        box = box_in(columns, index)
        for image in photos[index] or [""]:
            yield Entry(index, image, row_labels, row_split or "", row_groups, box)


def photos_in(columns: Columns, locator: Locator, split: str | None) -> list[list[str]]:
    """Return the paths of each row's photos."""
    cells = columns.values["image"]
    if columns.is_audit_sheet and columns.roles("file"):
        files = columns.values[columns.roles("file")[0]]
        cells = [file or cell for file, cell in zip(files, cells, strict=True)]
    cells = [as_written(cell) if isinstance(cell, str) else cell for cell in cells]
    if columns.path.suffix.lower() in WORKBOOK_SUFFIXES:
        cells = _with_links(cells, columns, locator)
    _notice_gallery(columns)
    photos = [locator.listed(cell, columns.path) for cell in cells]
    found = locator.find((cell for each in photos for cell in each), columns.path, split)
    return [[found[cell] for cell in each] for each in photos]


def _with_links(
    cells: list[str | list[str]], columns: Columns, locator: Locator
) -> list[str | list[str]]:
    """Replace each cell of a workbook that names no photo by the photo that it links to."""
    unnamed = {
        row
        for row, cell in zip(columns.rows, cells, strict=True)
        if isinstance(cell, str)
        if not (cell and (has_photo_suffix(cell) or locator.has(cell, columns.path)))
    }
    if not unnamed:
        return cells
    links = photo_links(columns.path, str(columns.sheet), columns.places["image"].index)
    return [
        [links[row]] if row in unnamed and row in links else cell
        for row, cell in zip(columns.rows, cells, strict=True)
    ]


def _notice_gallery(columns: Columns) -> None:
    """Warn if the user has named a product's gallery, and its variants have other photos."""
    layout = columns.layout
    is_gallery = columns.places["image"].index in places_of(columns.header, layout.gallery)
    if columns.is_audit_sheet or not is_gallery:
        return
    both = zip(columns.texts(layout.gallery), columns.texts(layout.photo), strict=True)
    count = sum(1 for gallery, variant in both if gallery and variant and gallery != variant)
    if count:
        logger.warning(
            f"'{columns.titles['image']}' lists a product's photos in an order of its own, and in "
            f"{count:,} rows the variant has another. Without --image-column, that one is read."
        )


def box_in(columns: Columns, index: int) -> Box | None:
    """Return a row's box, from one column or four."""
    cells = [columns.values[role][index] for role in columns.roles("box")]
    if not cells:
        return None
    where = f"{columns.path}, row {columns.rows[index]}"
    return box_of(cells if len(cells) > 1 else cells[0], where)


def _is_labelled(labels: dict[str, list[str]]) -> bool:
    attributes = (each for role, each in labels.items() if role != "object")
    return bool(labels.get("object", True)) and any(attributes)


def _groups(columns: Columns, settings: DataSettings) -> dict[str, list[str]]:
    """Return each row's group, by the kind of group."""
    cells = {}
    if "group" in columns.values:
        cells = dict.fromkeys(("", name_key(columns.titles["group"])), columns.values["group"])
    elif settings.group_column:
        for role in columns.roles("product", "shop"):
            cells[name_key(columns.titles[role])] = columns.values[role]
    groups = {}
    for kind, texts in cells.items():
        names = {text: as_written(text) for text in set(texts) if is_id(text, settings)}
        groups[kind] = [names.get(text, "") for text in texts]
    return groups


def _agreed(entries: list[Entry], columns: Columns, left_out: Counter[str]) -> list[Entry]:
    """Return one entry for each photo's annotations: the ground truth, or what they all say."""
    truth_columns = [columns.values[role] for role in columns.roles("truth")]

    def is_truth(entry: Entry) -> bool:
        return any(cells[entry.index].lower() in ("true", "1") for cells in truth_columns)

    by_photo = defaultdict(list)
    for entry in entries:
        by_photo[entry.image or entry.index, entry.box].append(entry)
    kept = []
    for annotations in by_photo.values():
        labels = _common_labels(list(filter(is_truth, annotations)) or annotations)
        if labels is None:
            left_out["on which the annotations disagree"] += 1
        else:
            kept.append(replace(annotations[0], labels=labels))
    return kept


def _common_labels(annotations: list[Entry]) -> dict[str, list[str]] | None:
    """Return by role the labels that the annotations give, or None if two give different ones."""
    labels = {}
    for role in annotations[0].labels:
        given = [entry.labels[role] for entry in annotations if entry.labels[role]]
        if len({frozenset(map(utils.label_key, each)) for each in given}) > 1:
            return None
        labels[role] = given[-1] if given else []
    return labels


def _cropped(entries: list[Entry], root: Path, left_out: Counter[str]) -> list[Entry]:
    """Put each box in its photo's place. The boxes of one photo are a group."""
    by_photo: dict[str, list[Entry]] = defaultdict(list)
    for each in entries:
        by_photo[each.image if any(each.labels.values()) else ""].append(each)
    kept = by_photo.pop("", [])  # These are left out, and counted, with those of other tables.
    with utils.progress_bar("Cutting out boxes", len(by_photo)) as advance:
        for image, found in by_photo.items():
            boxed = [each for each in found if each.box]
            digest, files = crops(root / image, [each.box for each in boxed if each.box])
            kept += [
                replace(each, image=file, groups=each.groups | {"boxed photo": digest})
                for each, file in zip(boxed, files, strict=True)
                if file
            ]
            left_out["without a box inside the photo"] += len(found) - sum(map(bool, files))
            advance(1)
    return kept


def _notice_boxes(entries: list[Entry], columns: Columns) -> None:
    """Refuse labels that are of different parts of one photo, and otherwise name the flag."""
    for role in columns.roles("boxes"):
        title = columns.titles[role]
        boxes = columns.values[role]
        if not any(boxes):
            continue
        advice = f"If it holds x, y, width and height, give --box-column '{title}'."
        first_entries: dict[str, Entry] = {}
        for entry in entries:
            first = first_entries.setdefault(entry.image, entry)
            differs = first.labels != entry.labels and boxes[first.index] != boxes[entry.index]
            if entry.image and differs:
                raise UserError(
                    f"{columns.path} labels several boxes of {entry.image}, by the column "
                    f"'{title}'. {advice}"
                )
        logger.warning(f"Whole photos are read, and not the column '{title}'. {advice}")
