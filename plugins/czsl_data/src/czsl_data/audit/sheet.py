"""The sheet to correct: a row to a photo, the doubtful ones first, in the data's own columns."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from czsl_core import SPLITS, Dataset, DataSettings, Run, UserError, utils
from czsl_data.audit.record import Audit
from czsl_data.tables.headers import SHEET_FILE, SHEET_MARKS, name_key
from czsl_data.tables.table import LabelTable, read_tables
from czsl_data.tables.values import listed_labels, text_of

logger = logging.getLogger(__name__)

Cells = dict[str, object]
"""A row's cells, by their column's title."""


def check_sheet(path: Path) -> None:
    """Refuse a name that the sheet cannot be written to."""
    if path.suffix.lower() != ".csv":
        raise UserError(f"--csv takes the name of a .csv file, not {path}.")
    utils.check_target(path)


def write_sheet(
    path: Path, audit: Audit, dataset: Dataset, run: Run, settings: DataSettings
) -> None:
    """Write the sheet, and say how to train on it.

    A table's own photo cells stay as they are. So that the sheet can be read wherever it is saved,
    one more column then has each photo's file.

    Args:
        path: The CSV file.
        audit: The verdicts.
        dataset: The run's data, with the photos where they are now.
        run: The run that was audited.
        settings: How to read the run's table, whose other columns are copied.
    """
    rows_by_photo = defaultdict(list)
    for row in audit.ranked():
        rows_by_photo[dataset.path(row).as_posix()].append(row)
    source = _source_rows(settings)
    image_title = _title("image", dataset, settings)
    records, verdicts = [], []
    for photo, rows in rows_by_photo.items():
        record = {image_title: photo} | source.get(photo, {})
        record |= _label_cells(dataset, rows, settings)
        if "split" in dataset.titles or settings.split_column:
            record[_title("split", dataset, settings)] = SPLITS[dataset.splits[rows[0]]]
        if settings.group_column not in (None, "auto") and photo not in source:
            title = _title("group", dataset, settings)
            groups = dict(dataset.group_names.get(dataset.digests[rows[0]], ()))
            record[title] = groups.get(name_key(title))
        if record[image_title] != photo or SHEET_FILE in record:
            record[SHEET_FILE] = photo
        records.append(record)
        verdicts.append(_verdict(audit, dataset, rows[0]))

    first_source_row = next(iter(source.values()), {})
    titles = dict.fromkeys(chain([image_title], first_source_row, *records))
    header = [title for title in titles if title not in verdicts[0]]
    table = [
        [*map(record.get, header), *verdict.values()]
        for record, verdict in zip(records, verdicts, strict=True)
    ]
    text = utils.printable(utils.csv_text([*header, *verdicts[0]], table), keep="\n\r\t")
    utils.write_target(path, "\ufeff" + text)  # The mark tells Excel that this is UTF-8.
    earlier = str(run.job.folder.info["source_run"] or run.path)
    command = utils.shell_words("czsl", "run", "--from", earlier, "--data", path)
    logger.info(f"Correct the labels in {path}, and then: {command}")


def _source_rows(settings: DataSettings) -> dict[str, Cells]:
    """Return the cells of each photo's first row in the run's table, if that is still there."""
    try:
        if not settings.path or not LabelTable().recognises(settings.path):
            return {}
        root, tables = read_tables(settings.path, settings, Counter(), all_cells=True)
    except (UserError, OSError):
        return {}
    rows: dict[str, Cells] = {}
    for columns, entries in tables:
        titles = {place: title for place, title in enumerate(columns.header) if title}
        for entry in entries:
            if entry.gap:  # A product's row may have the photo of a variant's.
                continue
            cells = columns.cells[entry.index]
            row = {titles[place]: _plain(cells[place]) for place in cells if place in titles}
            rows.setdefault((root / entry.image).as_posix(), row)
    return rows


def _plain(cell: object) -> object:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=lambda _: None)
    is_number = type(cell) in (int, float) and cell == cell  # NaN differs from itself.
    return cell if is_number else text_of(cell)


def _title(role: str, dataset: Dataset, settings: DataSettings) -> str:
    return dataset.titles.get(role) or getattr(settings, f"{role}_column") or role


def _label_cells(dataset: Dataset, rows: Sequence[int], settings: DataSettings) -> Cells:
    """Return the labels of one photo's rows as the run has them, under the data's titles."""
    vocabulary = dataset.vocabulary
    object_ = vocabulary.objects[dataset.labels[rows[0], 1]]
    by_column: list[list[str]] = [[] for _ in vocabulary.columns]
    for row in rows:
        for attribute in (dataset.labels[row, 0], *dataset.other_attributes.get(row, ())):
            by_column[vocabulary.column_of[attribute]].append(vocabulary.cells[attribute])
    if settings.label_column:
        form = "{object}___{attribute}" if settings.object_first else "{attribute}___{object}"
        pairs = [form.format(attribute=name, object=object_) for name in by_column[0]]
        return {_title("label", dataset, settings): _cell(pairs)}
    titles = [dataset.titles.get(f"attribute:{column}", column) for column in dataset.columns]
    titles = titles or [_title("attribute", dataset, settings)]
    cells: Cells = dict(zip(titles, map(_cell, by_column), strict=True))
    cells[_title("object", dataset, settings)] = _cell([object_])
    return cells


def _cell(labels: Sequence[str]) -> str:
    """Return labels as a cell that reads back as just those."""
    labels = list(dict.fromkeys(labels))
    if any(map(_looks_like_list, labels)):
        return json.dumps(labels, ensure_ascii=False)
    return "; ".join(labels)


def _looks_like_list(label: str) -> bool:
    return listed_labels([label], commas=True) != [[label]] or label.endswith(("]", "}", ")"))


def _verdict(audit: Audit, dataset: Dataset, row: int) -> Cells:
    """Return the suggestion for a row's label, and the probability that the label is wrong."""
    vocabulary = dataset.vocabulary
    attribute, object_ = audit.suggested[row]
    names = vocabulary.cells[attribute], vocabulary.objects[object_]
    cells: Cells = dict(zip(SHEET_MARKS, names, strict=True))
    if dataset.columns:
        cells["suggested column"] = vocabulary.columns[vocabulary.column_of[attribute]]
    if not audit.disputed[row]:
        cells = dict.fromkeys(cells, "")
    return cells | {"probability": round(audit.wrong[row], 4)}
