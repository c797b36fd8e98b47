"""Output of `czsl predict` and `czsl search`, as a table, JSON or CSV."""

from collections.abc import Sequence
from typing import Any

import click
from rich import box
from rich.table import Table

from czsl_core import Answer, UserError
from czsl_core.cli import console, echo, json_flag, print_json, together
from czsl_core.utils import csv_text
from czsl_deploy.output.formats import ACCEPTED, AnswerColumns, as_record, unreadable

output_flags = together(json_flag, click.option("--csv", "as_csv", is_flag=True, help="Print CSV."))
_NUMBERS = ("Chance", "Score")


def output_format(flags: dict[str, Any]) -> str:
    """Pop the values of `output_flags` from `flags`, and return "json", "csv" or "table"."""
    asked = [name for name in ("json", "csv") if flags.pop(f"as_{name}")]
    if len(asked) > 1:
        raise UserError("Choose --json or --csv.")
    return asked[0] if asked else "table"


def show_answers(answers: Sequence[Answer], form: str) -> None:
    """Print every answer, then raise `UserError` if any photo could not be read."""
    {"json": _as_json, "csv": _as_csv, "table": _as_table}[form](answers)
    if errors := [answer.error for answer in answers if answer.error]:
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
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    sure = any(each.probability is not None for answer in answers for each in answer.predictions)
    for title in ("Photo", "Attribute", "Object", "Chance" if sure else "Score", "In training"):
        table.add_column(title, overflow="fold", justify="right" if title in _NUMBERS else "left")
    for answer in answers:
        if answer.error:
            table.add_row(answer.image, "unreadable")
        for rank, each in enumerate(answer.predictions):
            name, seen = "" if rank else answer.image, "seen" if each.seen else "unseen"
            seen = "new word" if each.new_word else seen
            number = f"{each.probability:.0%}" if sure else f"{each.score:.3f}"
            table.add_row(name, each.attribute, each.object, number, seen)
        for column, best in answer.attributes.items():
            table.add_row(
                "",
                f"{column}: {best.name}",
                "",
                f"{best.probability:.0%}",
                "new word" * bool(best.new_word),
            )
        if answer.attribute and answer.object:
            alone = (f"{e.name} {e.probability:.0%}" for e in (answer.attribute, answer.object))
            is_new = bool(answer.attribute.new_word or answer.object.new_word)
            table.add_row("  each alone", *alone, "", "new word" * is_new)
        for name, value in answer.extras.items():
            table.add_row(f"  {name}: {round(value, 4) if isinstance(value, float) else value}")
        if answer.familiar is False:
            table.add_row("  unlike the training photos")
        if answer.accepted:
            taken = [name for name in ACCEPTED if getattr(answer.accepted, name)]
            taken += [name for name, accepted in answer.accepted.attributes.items() if accepted]
            table.add_row(f"  accepted: {', '.join(taken) or 'nothing'}")
    console.print(table)
