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


def entries_of(
    columns: Columns,
    split: str | None,
    locator: Locator,
    settings: DataSettings,
    left_out: Counter[str],
) -> list[Entry]:
    """Return the photos of a table whose name gives the `split`, and count those `left_out`."""
    entries = []
    for each in _entries(columns, split, locator, settings):
        if each.index in columns.gaps and not (each.image and _is_labelled(each.labels)):
            left_out[columns.gaps[each.index]] += 1
        else:
            entries.append(each)
    if columns.roles("annotation") and not columns.is_audit_sheet:
        entries = _agreed(entries, columns, left_out)
    several = [len(each.labels.get("object", ())) > 1 for each in entries]
    left_out["with several objects"] += sum(several)
    entries = [each for each, is_left in zip(entries, several, strict=True) if not is_left]
    if columns.roles("box") and not columns.is_audit_sheet:
        return _cropped(entries, locator.root, left_out)
    if not columns.is_audit_sheet:
        _notice_boxes(entries, columns)
    return entries


def _entries(
    columns: Columns, split: str | None, locator: Locator, settings: DataSettings
) -> Iterator[Entry]:
    path, values = columns.path, columns.values
    labels = {
        role: labels_in(columns, role) for role in columns.roles("attribute", "object", "label")
    }
    photos, groups = photos_in(columns, locator, split), _groups(columns, settings)
    splits = values["split"] if not split and any(values.get("split", ())) else None
    for index, row in enumerate(columns.rows):
        own = {role: each[index] for role, each in labels.items()}
        side = split or (splits and split_named(splits[index])) or ""
        if splits and not side and photos[index] and _is_labelled(own):
            given = f"'{splits[index]}'" if splits[index] else "empty"
            raise UserError(
                f"{path}, row {row}: the split is {given}. "
                "Write train, val or test, or use --resplit to ignore the column and draw a split."
            )
        names = {kind: each[index] for kind, each in groups.items() if each[index]}
        if photos[index][1:]:
            names["gallery"] = (locator.root / photos[index][0]).as_posix()
        box = box_in(columns, index)
        for image in photos[index] or [""]:
            yield Entry(index, image, own, side, names, box)


def photos_in(columns: Columns, locator: Locator, split: str | None) -> list[list[str]]:
    """Return the paths of each row's photos."""
    cells = [as_written(c) if isinstance(c, str) else c for c in columns.values["image"]]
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
    layout, place = columns.layout, columns.places["image"].index
    if columns.is_audit_sheet or place not in places_of(columns.header, layout.gallery):
        return
    both = zip(columns.texts(layout.gallery), columns.texts(layout.photo), strict=True)
    if count := sum(bool(first and own) and first != own for first, own in both):
        logger.warning(
            f"'{columns.titles['image']}' lists a product's photos in an order of its own, and in "
            f"{count:,} rows the variant has another. Without --image-column, that one is read."
        )


def box_in(columns: Columns, index: int) -> Box | None:
    if not (cells := [columns.values[role][index] for role in columns.roles("box")]):
        return None
    return box_of(cells if cells[1:] else cells[0], f"{columns.path}, row {columns.rows[index]}")


def _is_labelled(labels: dict[str, list[str]]) -> bool:
    attributes = (each for role, each in labels.items() if role != "object")
    return bool(labels.get("object", True)) and any(attributes)


def _groups(columns: Columns, settings: DataSettings) -> dict[str, list[str]]:
    """Return each row's group, by the kind of group."""
    values, found = columns.values, {}
    if "group" in values:
        found = dict.fromkeys(("", name_key(columns.titles["group"])), values["group"])
    elif settings.group_column:
        found = {
            name_key(columns.titles[role]): values[role]
            for role in columns.roles("product", "shop")
        }
    blank = {n for each in found.values() for n in {*each} if not is_id(n, settings)}
    return {
        kind: ["" if n in blank else as_written(n) for n in each] for kind, each in found.items()
    }


def _agreed(entries: list[Entry], columns: Columns, left_out: Counter[str]) -> list[Entry]:
    """Return one entry for each photo's annotations: the ground truth, or what they all say."""
    truth = [columns.values[role] for role in columns.roles("truth")]
    by_photo = defaultdict(list)
    for each in entries:
        by_photo[each.image or each.index, each.box].append(each)
    kept = []
    for found in by_photo.values():
        marked = [e for e in found if any(t[e.index].lower() in ("true", "1") for t in truth)]
        answers = {
            role: {
                frozenset(map(utils.label_key, e.labels[role])): e.labels[role]
                for e in marked or found
                if e.labels[role]
            }
            for role in found[0].labels
        }
        if any(len(each) > 1 for each in answers.values()):
            left_out["on which the annotations disagree"] += 1
            continue
        labels = {role: next(iter(each.values()), []) for role, each in answers.items()}
        kept.append(replace(found[0], labels=labels))
    return kept


def _cropped(entries: list[Entry], root: Path, left_out: Counter[str]) -> list[Entry]:
    """Put each box in its photo's place. The boxes of one photo are a group."""
    by_photo: dict[str, list[Entry]] = defaultdict(list)
    for each in entries:
        by_photo[each.image if _is_labelled(each.labels) else ""].append(each)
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
    for role in (role for role in columns.roles("boxes") if any(columns.values[role])):
        advice = f"If it holds x, y, width and height, give --box-column '{columns.titles[role]}'."
        first: dict[str, Entry] = {}
        for each in (each for each in entries if each.image):
            other = first.setdefault(each.image, each)
            if (
                other.labels != each.labels
                and len({columns.values[role][e.index] for e in (other, each)}) > 1
            ):
                raise UserError(
                    f"{columns.path} labels several boxes of {each.image}, by the column "
                    f"'{columns.titles[role]}'. {advice}"
                )
        logger.warning(
            f"Whole photos are read, and not the column '{columns.titles[role]}'. {advice}"
        )
