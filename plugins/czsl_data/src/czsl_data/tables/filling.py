"""Turning accepted answers into the texts of a table's empty cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from czsl_core import utils
from czsl_data.formats.folder_names import common_separator
from czsl_data.tables.catalogue import Catalogue
from czsl_data.tables.cells import WORKBOOK_SUFFIXES
from czsl_data.tables.empty_cells import EmptyCell, find_empty_cells
from czsl_data.tables.layouts import places_of
from czsl_data.tables.values import with_key_value
from czsl_data.tables.writing.edits import Edits
from czsl_data.tables.writing.workbook import occupied_cells

Labels = Sequence[Sequence[str]]
"""Each row's accepted labels. A row without an accepted answer has none."""


@dataclass
class FillCount:
    """What became of one column's empty cells."""

    filled: int = 0
    left: int = 0
    not_blank: int = 0
    """Of those that are left, the ones that hold something, such as "N/A" or a formula."""


class Filler:
    """Fills a table's empty cells, each on the row where the shop keeps it."""

    def __init__(self, table: Catalogue) -> None:
        """Find the empty cells. Raise `UserError` for a column that cannot be filled."""
        self._table = table
        self._cells = find_empty_cells(table)
        self._positions = [at for at, row in enumerate(table.rows) if row.index is not None]
        """For each row of the table's `Columns`, its position in the table's `rows`."""
        if table.path.suffix.lower() in WORKBOOK_SUFFIXES:
            occupied = occupied_cells(table)
            for index, cell in enumerate(self._cells):
                if (table.columns.rows[cell.row], cell.place) in occupied:
                    self._cells[index] = replace(cell, is_blank=False)

    @property
    def roles(self) -> set[str]:
        """The roles whose answers may be written."""
        roles = {cell.role for cell in self._cells if cell.is_blank}
        return {"attribute", "object"} if "label" in roles else roles

    def fill(self, accepted: Mapping[str, Labels]) -> tuple[Edits, dict[str, FillCount]]:
        """Return the edits, and the counts by the title of each column of labels.

        Args:
            accepted: By role, the labels of each of the table's `rows`. A column that holds both
                words is filled from those of "attribute" and "object".
        """
        table = self._table
        labels = {role: [rows[at] for at in self._positions] for role, rows in accepted.items()}
        if "label" in table.titles:
            labels["label"] = self._joined(labels["attribute"], labels["object"])
        packed = places_of(table.header, table.columns.layout.packed_options)
        filled: dict[tuple[int, int], str] = {}
        counts = {title: FillCount() for title in table.titles.values()}
        for cell in self._cells:
            count = counts[table.titles[cell.role]]
            chosen = _chosen_labels(cell, labels[cell.role])
            if not chosen or not cell.is_blank:
                count.left += 1
                count.not_blank += not cell.is_blank
                continue
            count.filled += 1
            text = self._spelled(chosen, cell.role)
            position = self._positions[cell.row]
            if cell.option and cell.place in packed:
                before = filled.get((position, cell.place), table.rows[position].cells[cell.place])
                text = with_key_value(before, cell.option, text)
            filled[position, cell.place] = text
        return Edits(table, filled=filled), counts

    def _spelled(self, labels: Sequence[str], role: str) -> str:
        """Return labels as this shop lists them."""
        if role.partition(":")[0] in self._table.columns.layout.comma_lists:
            return ", ".join(label.replace(",", "\\,") for label in labels)
        return "; ".join(labels)

    def _joined(self, attributes: Labels, objects: Labels) -> list[Sequence[str]]:
        """Return both words of each row as one label, joined as the column's other cells are."""
        examples = {label for row in self._table.rows for label in row.labels.get("label", ())}
        separator = common_separator(examples) or " "
        firsts, seconds = attributes, objects
        if self._table.settings.object_first:
            firsts, seconds = objects, attributes
        return [
            [f"{first}{separator}{second}" for first in row_firsts for second in row_seconds]
            for row_firsts, row_seconds in zip(firsts, seconds, strict=True)
        ]


def _chosen_labels(cell: EmptyCell, labels: Labels) -> list[str]:
    """Return the labels to write to a cell, or none if it is left for a person."""
    answers = [labels[row] for row in cell.answered_by]
    if not all(answers):
        return []
    if not cell.is_list and len(set(map(_keys, answers))) > 1:
        return []
    spellings = {utils.label_key(label): label for answer in answers for label in answer}
    if sum(_keys(labels[row]) == spellings.keys() for row in cell.siblings) > 1:
        return []  # A shop refuses two variants with the same options.
    if not cell.choices:
        return list(spellings.values())
    offered = {utils.label_key(choice): choice for choice in cell.choices}
    if not spellings.keys() <= offered.keys():
        return []
    return [offered[key] for key in spellings]


def _keys(labels: Sequence[str]) -> frozenset[str]:
    return frozenset(map(utils.label_key, labels))
