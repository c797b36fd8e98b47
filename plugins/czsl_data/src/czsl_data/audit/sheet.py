"""The sheet to correct: a row to a photo, the doubtful ones first, in the data's own columns."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from czsl_core import SPLITS, Dataset, DataSettings, Run, UserError, utils
from czsl_data.audit.record import Audit
from czsl_data.matching import labels_by_column
from czsl_data.tables.columns import SHEET_MARKS
from czsl_data.tables.headers import name_key
from czsl_data.tables.table import LabelTable, read_tables
from czsl_data.tables.values import listed_labels, text_of

logger = logging.getLogger(__name__)

Cells = dict[str, object]
"""A row's cells, by their column's title."""


def check_sheet(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise UserError(f"--csv takes the name of a .csv file, not {path}.")
    utils.check_target(path)


def write_sheet(
    path: Path, audit: Audit, dataset: Dataset, run: Run, settings: DataSettings
) -> None:
    by_photo = defaultdict(list)
    for row in audit.ranked():
        by_photo[dataset.path(row).as_posix()].append(row)
    source, records = _source_rows(settings), []
    for photo, rows in by_photo.items():
        record = source.get(photo, {}) | _own_cells(dataset, rows, settings, photo in source)
        record[dataset.titles.get("image") or settings.image_column or "image"] = photo
        records.append(record)
    verdict = [*SHEET_MARKS, *["suggested column"] * bool(dataset.columns), "probability"]
    titles = dict.fromkeys(key for each in [*list(source.values())[:1], *records] for key in each)
    first = dataset.titles.get("image") or settings.image_column or "image"
    header = [first, *(title for title in titles if title not in (first, *verdict))]
    table = [
        [*map(record.get, header), *_verdict(audit, dataset, rows)]
        for record, rows in zip(records, by_photo.values(), strict=True)
    ]
    text = utils.printable(utils.csv_text([*header, *verdict], table), keep="\n\r\t")
    utils.write_target(path, "\ufeff" + text)  # The mark tells Excel that this is UTF-8.
    earlier = str(run.job.folder.info["source_run"] or run.path)
    command = utils.shell_words("czsl", "run", "--from", earlier, "--data", path)
    logger.info(f"Correct the labels in {path}, and then: {command}")


def _source_rows(settings: DataSettings) -> dict[str, Cells]:
    """Return the cells of each photo's first row in the run's table, if that is still there."""
    found: dict[str, Cells] = {}
    with suppress(UserError, OSError):
        if settings.path and LabelTable().recognises(settings.path):
            root, tables = read_tables(settings.path, settings, Counter(), all_cells=True)
            for columns, entries in tables:
                for each in entries:
                    cells = columns.cells[each.index].items()
                    row: Cells = {
                        columns.header[place]: _plain(cell)
                        for place, cell in cells
                        if place < len(columns.header) and columns.header[place]
                    }
                    found.setdefault((root / each.image).as_posix(), row)
    return found


def _plain(cell: object) -> object:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=lambda _: None)
    return cell if type(cell) in (int, float) and cell == cell else text_of(cell)


def _own_cells(
    dataset: Dataset, rows: Sequence[int], settings: DataSettings, has_source: bool
) -> Cells:
    """Return a photo's labels, split and groups as the run has them, under the data's titles."""

    def title(role: str) -> str:
        return dataset.titles.get(role) or getattr(settings, f"{role}_column") or role

    objects = list(dict.fromkeys(dataset.objects[o] for o in dataset.labels[rows, 1]))
    labels: dict[str, list[str]] = {column: [] for column in labels_by_column(dataset)}
    for row in rows:
        for attribute in (dataset.labels[row, 0], *dataset.other_attributes.get(row, ())):
            labels[dataset.attribute_cells[attribute][0]].append(
                dataset.attribute_cells[attribute][1]
            )
    if settings.label_column:
        words = ((a, objects[0])[:: -1 if settings.object_first else 1] for a in labels[""])
        cells: Cells = {title("label"): _cell(["___".join(each) for each in words])}
    else:
        cells = {
            (
                dataset.titles.get(f"attribute:{c}", c) if dataset.columns else title("attribute")
            ): _cell(names)
            for c, names in labels.items()
        }
        cells[title("object")] = _cell(objects[:1])
    if "split" in dataset.titles or settings.split_column:
        cells[title("split")] = SPLITS[dataset.splits[rows[0]]]
    if settings.group_column not in (None, "auto") and not has_source:
        names = dict(dataset.group_names.get(dataset.digests[rows[0]], ()))
        cells[title("group")] = names.get(name_key(title("group")))
    return cells


def _cell(labels: Sequence[str]) -> str:
    """Return labels as a cell that reads back as just those."""
    labels = list(dict.fromkeys(labels))
    is_plain = all(
        listed_labels([each], True) == [[each]] and each[-1] not in "]})" for each in labels
    )
    return "; ".join(labels) if is_plain else json.dumps(labels, ensure_ascii=False)


def _verdict(audit: Audit, dataset: Dataset, rows: Sequence[int]) -> list[object]:
    """Return the suggestion for a photo's most doubtful label, and the chance that it is wrong."""
    attribute, object_ = audit.suggested[rows[0]]
    column, name = dataset.attribute_cells[attribute]
    cells = [name, dataset.objects[object_], *[column] * bool(dataset.columns)]
    return [*(each * audit.disputed[rows[0]] for each in cells), round(audit.wrong[rows[0]], 4)]
