"""The two ways in which answers enter a table: as added columns, or in its empty cells."""

import logging
from collections.abc import Sequence
from pathlib import Path

from czsl_core import UserError
from czsl_core.utils import LabelIds, listed
from czsl_data import AddedColumn, Catalogue, Edits, FillCount, Filler, check_edits
from czsl_deploy.catalogue.answering import RowAnswer, TableAnswers
from czsl_deploy.catalogue.targets import Target

logger = logging.getLogger(__name__)

_NO_PHOTO = "The row has no photo."


class AnswerColumns:
    """Adds four columns for each target, and one for errors."""

    def __init__(self, table: Catalogue, targets: Sequence[Target], out: Path | None) -> None:
        """Refuse, before any photo is read, what could not be written to `out`."""
        self.table = table
        self.targets = targets
        unanswered = [[RowAnswer()] * len(table.rows) for _ in targets]
        blank = Edits(table, added=self._columns(unanswered, [None] * len(table.rows)))
        taken = [f"'{column.title}'" for column in blank.added if column.title in table.header]
        if taken:
            raise UserError(f"The table has answers already. Remove or rename: {listed(taken)}.")
        if out:
            check_edits(blank, out, [name for target in targets for name in target.names])

    def edits(self, answers: TableAnswers) -> Edits:
        errors = _row_errors(self.table, answers)
        rows = zip(self.table.rows, errors, strict=True)
        numbers = [str(row.number) for row, error in rows if error == _NO_PHOTO]
        if numbers:
            logger.warning(f"There is no photo, and so no answer, in row {listed(numbers)}.")
        return Edits(self.table, added=self._columns(answers.by_target, errors))

    def _columns(
        self, by_target: Sequence[Sequence[RowAnswer]], errors: Sequence[str | None]
    ) -> list[AddedColumn]:
        columns = []
        for target, answers in zip(self.targets, by_target, strict=True):
            title = target.title
            names = ["; ".join(answer.labels) or None for answer in answers]
            probabilities = [answer.probability for answer in answers]
            columns += [
                AddedColumn(f"predicted {title}", "string", names),
                AddedColumn(f"{title} probability", "float64", probabilities),
                AddedColumn(f"{title} accepted", "bool", [answer.accepted for answer in answers]),
                AddedColumn(f"{title} source", "string", [answer.source for answer in answers]),
            ]
        return [*columns, AddedColumn("prediction error", "string", errors)]


def _row_errors(table: Catalogue, answers: TableAnswers) -> list[str | None]:
    errors: list[str | None] = []
    for position, row in enumerate(table.rows):
        unreadable = [photo for photo in row.photos + row.product_photos if photo in answers.errors]
        lacks_answer = any(not rows[position].labels for rows in answers.by_target)
        if unreadable:
            errors.append(" ".join(answers.errors[photo] for photo in unreadable))
        elif lacks_answer and row.index is not None and not row.photos:
            errors.append(_NO_PHOTO)
        else:
            errors.append(None)
    return errors


class FilledCells:
    """Writes accepted answers to the table's empty cells, and adds no column."""

    def __init__(self, table: Catalogue, targets: Sequence[Target], out: Path | None) -> None:
        """Refuse, before any photo is read, what could not be filled or written to `out`."""
        lacking = listed(f"'{target.title}'" for target in targets if not target.role)
        if not table.titles:
            raise UserError(
                f"{table.path} has no column to fill. The run answers {lacking}. Add such columns, "
                "or name the table's own with --attribute-column and --object-column."
            )
        if lacking:
            logger.warning(f"The table has no column for {lacking}, and --fill adds none.")
        self.targets = targets
        self.filler = Filler(table)
        if out:
            written = [target for target in targets if target.role in self.filler.roles]
            check_edits(Edits(table), out, [name for target in written for name in target.names])

    def edits(self, answers: TableAnswers) -> Edits:
        accepted = {
            target.role: _accepted_labels(target, rows)
            for target, rows in zip(self.targets, answers.by_target, strict=True)
            if target.role
        }
        edits, counts = self.filler.fill(accepted)
        _report(counts)
        return edits


def _accepted_labels(target: Target, answers: Sequence[RowAnswer]) -> list[list[str]]:
    """Return each row's accepted labels. One that another row gives gets the run's spelling."""
    ids = LabelIds(target.names)

    def spelled(label: str) -> str:
        place = ids.find(label)
        return label if place is None else target.names[place]

    return [list(map(spelled, answer.labels)) if answer.accepted else [] for answer in answers]


def _report(counts: dict[str, FillCount]) -> None:
    filled = sum(count.filled for count in counts.values())
    left = sum(count.left for count in counts.values())
    lines = [f"Cells filled: {filled:,}. Left for a person: {left:,}."]
    for title, count in counts.items():
        line = f"  {title}: {count.filled:,} filled, {count.left:,} left"
        if count.not_blank:
            line += f", of which {count.not_blank:,} are not blank (N/A, formulas, merged cells)"
        lines.append(line)
    logger.info("\n".join(lines))
