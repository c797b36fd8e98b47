"""An answer as a JSON record and as CSV rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from czsl_core import Answer, LabelProbability, Prediction, UserError

ACCEPTED = ("pair", "attribute", "object")


def as_record(answer: Answer) -> dict[str, Any]:
    """Return what `--json` prints of an answer. What the answer lacks is left out."""
    record: dict[str, Any] = {
        "image": answer.image,
        "predictions": [_set_fields(prediction) for prediction in answer.predictions],
    }
    if answer.attribute is not None:
        record["attribute"] = _set_fields(answer.attribute)
    if answer.object is not None:
        record["object"] = _set_fields(answer.object)
    if answer.attributes:
        record["attributes"] = {
            column: _set_fields(label) for column, label in answer.attributes.items()
        }
    if answer.familiar is not None:
        record["familiar"] = answer.familiar
    if answer.accepted is not None:
        record["accepted"] = dict(vars(answer.accepted))
        if not answer.accepted.attributes:
            del record["accepted"]["attributes"]
    if answer.error is not None:
        record["error"] = answer.error
    record.update(answer.extras)
    return record


def _set_fields(item: Prediction | LabelProbability) -> dict[str, Any]:
    """Return the fields that are not None."""
    return {name: value for name, value in vars(item).items() if value is not None}


@dataclass(frozen=True)
class AnswerColumns:
    """The columns of a CSV of answers, which has a row for each prediction."""

    attribute_columns: Sequence[str]
    """The names of the run's attribute columns, if it has several."""
    accepts: bool
    """Whether there are columns that say what is accepted."""
    extras: Mapping[str, type] = field(default_factory=dict)
    """The fields that callbacks add, each with its type."""
    has_new_words: bool = False

    @property
    def header(self) -> list[str]:
        header = ["image", "rank", "attribute", "object", "score", "seen", "error", "probability"]
        for label in ("likeliest attribute", "likeliest object", *self.attribute_columns):
            header += [label, f"{label} probability"]
        header += self.extras
        header.append("familiar")
        if self.accepts:
            header += [f"{name} accepted" for name in (*ACCEPTED, *self.attribute_columns)]
        if self.has_new_words:
            header.append("new word")
        return header

    def rows(self, answer: Answer) -> list[Sequence[object]]:
        """Return a row for each prediction, or one row with the error if there are none."""
        photo_cells = self._photo_cells(answer)
        if not answer.predictions:
            row = [answer.image, "", "", "", "", "", answer.error, "", *photo_cells]
            if self.has_new_words:
                row.append(False)
            return [row]
        has_new_label = any(label.new_word for label in self._labels(answer) if label is not None)
        rows: list[Sequence[object]] = []
        for rank, prediction in enumerate(answer.predictions, 1):
            row = [answer.image, rank, *_prediction_cells(prediction), *photo_cells]
            if self.has_new_words:
                row.append(bool(prediction.new_word) or has_new_label)
            rows.append(row)
        return rows

    def _labels(self, answer: Answer) -> list[LabelProbability | None]:
        by_column = [answer.attributes.get(column) for column in self.attribute_columns]
        return [answer.attribute, answer.object, *by_column]

    def _photo_cells(self, answer: Answer) -> list[object]:
        """Return the cells that are the same in all of a photo's rows."""
        cells: list[object] = []
        for label in self._labels(answer):
            if label is None:
                cells += ["", ""]
            else:
                cells += [label.name, _rounded(label.probability)]
        cells += [answer.extras.get(name) for name in self.extras]
        cells.append(answer.familiar)
        if self.accepts:
            cells += self._accepted_cells(answer)
        return cells

    def _accepted_cells(self, answer: Answer) -> list[bool | None]:
        accepted = answer.accepted
        if accepted is None:
            return [None] * (len(ACCEPTED) + len(self.attribute_columns))
        by_column = [accepted.attributes.get(column) for column in self.attribute_columns]
        return [accepted.pair, accepted.attribute, accepted.object, *by_column]


def _prediction_cells(prediction: Prediction) -> list[object]:
    no_error = ""
    return [
        prediction.attribute,
        prediction.object,
        _rounded(prediction.score),
        prediction.seen,
        no_error,
        _rounded(prediction.probability),
    ]


def _rounded(number: float | None) -> float | None:
    if number is None:
        return None
    return round(number, 6)


def unreadable(first: str, count: int) -> UserError:
    """Return the error for `count` photos that could not be read, given that of the first."""
    if count > 1:
        return UserError(f"{first} {count - 1:,} more could not be read either.")
    return UserError(first)
