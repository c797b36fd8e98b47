"""An answer as a JSON record and as CSV rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from czsl_core import Answer, LabelProbability, UserError

ACCEPTED = ("pair", "attribute", "object")


def as_record(answer: Answer) -> dict[str, Any]:
    """Return what `--json` prints of an answer. What the answer lacks is left out."""
    record = {
        "predictions": [_without_null(vars(each)) for each in answer.predictions],
        "attribute": answer.attribute and _without_null(vars(answer.attribute)),
        "object": answer.object and _without_null(vars(answer.object)),
        "attributes": {
            column: _without_null(vars(each)) for column, each in answer.attributes.items()
        }
        or None,
        "familiar": answer.familiar,
        "accepted": answer.accepted and {k: v for k, v in vars(answer.accepted).items() if v != {}},
        "error": answer.error,
    }
    return {"image": answer.image, **_without_null(record), **answer.extras}


def _without_null(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value is not None}


@dataclass(frozen=True)
class AnswerColumns:
    """The columns of a CSV of answers, which has a row for each prediction."""

    attribute_columns: Sequence[str]
    accepts: bool
    extras: Mapping[str, type] = field(default_factory=dict)
    """The fields that callbacks add, each with its type."""
    has_new_words: bool = False

    @property
    def header(self) -> list[str]:
        header = ["image", "rank", "attribute", "object", "score", "seen", "error", "probability"]
        for label in ("likeliest attribute", "likeliest object", *self.attribute_columns):
            header += [label, f"{label} probability"]
        return [
            *header,
            *self.extras,
            "familiar",
            *(f"{e} accepted" for e in (*ACCEPTED, *self.attribute_columns) if self.accepts),
            *["new word"] * self.has_new_words,
        ]

    def rows(self, answer: Answer) -> list[Sequence[object]]:
        labels = [
            answer.attribute,
            answer.object,
            *map(answer.attributes.get, self.attribute_columns),
        ]
        shared = [*(cell for each in labels for cell in _cells(each))]
        shared += [*map(answer.extras.get, self.extras), answer.familiar]
        shared += [getattr(answer.accepted, each, None) for each in ACCEPTED if self.accepts]
        by_column = answer.accepted.attributes if answer.accepted else {}
        shared += [by_column.get(each) for each in self.attribute_columns if self.accepts]
        own: list[Sequence[object]] = [
            (rank, p.attribute, p.object, round(p.score, 6), p.seen, "", _rounded(p.probability))
            for rank, p in enumerate(answer.predictions, 1)
        ]
        rows = [(answer.image, *each, *shared) for each in own or [(*[""] * 5, answer.error, "")]]
        if not self.has_new_words:
            return list(rows)
        in_labels = any(each and each.new_word for each in labels)
        marks = [bool(each.new_word or in_labels) for each in answer.predictions] or [False]
        return [(*row, mark) for row, mark in zip(rows, marks, strict=True)]


def _cells(label: LabelProbability | None) -> tuple[object, object]:
    return (label.name, _rounded(label.probability)) if label else ("", "")


def _rounded(probability: float | None) -> float | None:
    return probability and round(probability, 6)


def unreadable(first: str, count: int) -> UserError:
    """Return the error for `count` photos that could not be read, given that of the first."""
    return UserError(first + f" {count - 1:,} more could not be read either." * (count > 1))
