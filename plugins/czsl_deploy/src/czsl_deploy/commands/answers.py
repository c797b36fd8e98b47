"""Output of `czsl predict` and `czsl search`, as a table, JSON or CSV."""

from collections.abc import Iterator, Sequence
from typing import Any

import click
from rich import box
from rich.table import Table

from czsl_core import Answer, LabelProbability, Prediction, UserError
from czsl_core.cli import console, echo, json_flag, print_json, together
from czsl_core.utils import csv_text
from czsl_deploy.output.formats import ACCEPTED, AnswerColumns, as_record, unreadable

output_flags = together(json_flag, click.option("--csv", "as_csv", is_flag=True, help="Print CSV."))


def output_format(flags: dict[str, Any]) -> str:
    """Pop the values of `output_flags` from `flags`, and return "json", "csv" or "table"."""
    asked = [name for name in ("json", "csv") if flags.pop(f"as_{name}")]
    if len(asked) > 1:
        raise UserError("Choose --json or --csv.")
    return asked[0] if asked else "table"


def show_answers(answers: Sequence[Answer], form: str) -> None:
    """Print every answer, then raise `UserError` if any photo could not be read."""
    {"json": _as_json, "csv": _as_csv, "table": _as_table}[form](answers)
    errors = [answer.error for answer in answers if answer.error]
    if errors:
        raise unreadable(errors[0], len(errors))


def _as_json(answers: Sequence[Answer]) -> None:
    print_json(list(map(as_record, answers)))


def _as_csv(answers: Sequence[Answer]) -> None:
    columns = next((list(answer.attributes) for answer in answers if answer.attributes), [])
    extras = {name: type(value) for answer in answers for name, value in answer.extras.items()}
    new = any(each.new_word is not None for answer in answers for each in answer.predictions)
    sheet = AnswerColumns(columns, any(answer.accepted for answer in answers), extras, new)
    echo(csv_text(sheet.header, (row for each in answers for row in sheet.rows(each))), nl=False)


def _as_table(answers: Sequence[Answer]) -> None:
    predictions = (each for answer in answers for each in answer.predictions)
    has_probabilities = any(each.probability is not None for each in predictions)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in ("Photo", "Attribute", "Object"):
        table.add_column(title, overflow="fold")
    table.add_column("Probability" if has_probabilities else "Score", justify="right")
    table.add_column("In training", overflow="fold")
    for answer in answers:
        for row in _rows(answer):
            table.add_row(*row)
    console.print(table)


def _rows(answer: Answer) -> Iterator[Sequence[str | None]]:
    if answer.error:
        yield answer.image, "unreadable"
    for rank, each in enumerate(answer.predictions):
        photo = answer.image if rank == 0 else ""
        yield photo, each.attribute, each.object, _number(each), _training(each)
    for column, best in answer.attributes.items():
        yield "", f"{column}: {best.name}", "", f"{best.probability:.0%}", _new_word_mark(best)
    if answer.attribute and answer.object:
        labels = answer.attribute, answer.object
        alone = [f"{label.name} {label.probability:.0%}" for label in labels]
        yield "  each alone", *alone, "", _new_word_mark(*labels)
    for name, value in answer.extras.items():
        shown = round(value, 4) if isinstance(value, float) else value
        yield [f"  {name}: {shown}"]
    if answer.familiar is False:
        yield ["  unlike the training photos"]
    if answer.accepted:
        taken = [name for name in ACCEPTED if getattr(answer.accepted, name)]
        taken += [name for name, accepted in answer.accepted.attributes.items() if accepted]
        yield [f"  accepted: {', '.join(taken) or 'nothing'}"]


def _number(prediction: Prediction) -> str:
    if prediction.probability is None:
        return f"{prediction.score:.3f}"
    return f"{prediction.probability:.0%}"


def _training(prediction: Prediction) -> str:
    if prediction.new_word:
        return "new word"
    return "seen" if prediction.seen else "unseen"


def _new_word_mark(*labels: LabelProbability) -> str:
    return "new word" if any(label.new_word for label in labels) else ""
