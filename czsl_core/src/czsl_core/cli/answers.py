"""Output of `czsl predict` and `czsl search`, as a table, JSON or CSV."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click
from rich import box
from rich.table import Table

from czsl_core.cli.flags import json_flag, together
from czsl_core.cli.output import console, echo, print_json
from czsl_core.errors import UserError

if TYPE_CHECKING:
    from czsl_core.runs.predicting import Answer

output_flags = together(json_flag, click.option("--csv", "as_csv", is_flag=True, help="Print CSV."))


def output_format(flags: dict[str, Any]) -> str:
    """Pop the values of `output_flags` from `flags`, and return "json", "csv" or "table"."""
    asked = [name for name in ("json", "csv") if flags.pop(f"as_{name}")]
    if len(asked) > 1:
        raise UserError("Choose --json or --csv.")
    return asked[0] if asked else "table"


def show_answers(answers: Sequence["Answer"], form: str) -> None:
    """Print every answer, then raise `UserError` if any photo could not be read."""
    {"json": _as_json, "csv": _as_csv, "table": _as_table}[form](answers)
    if errors := [answer.error for answer in answers if answer.error]:
        more = f" {len(errors) - 1:,} more could not be read either." if errors[1:] else ""
        raise UserError(errors[0] + more)


def _as_json(answers: Sequence["Answer"]) -> None:
    print_json(
        [
            {"image": answer.image, "predictions": [asdict(each) for each in answer.predictions]}
            | ({"attributes": asdict(answer)["attributes"]} if answer.attributes else {})
            | ({"error": answer.error} if answer.error else {})
            for answer in answers
        ]
    )


def _as_csv(answers: Sequence["Answer"]) -> None:
    from czsl_core.data.spreadsheet import csv_text

    rows: list[Sequence[object]] = []
    columns = next((list(answer.attributes) for answer in answers if answer.attributes), [])
    for answer in answers:
        more = [v for a in answer.attributes.values() for v in (a.name, round(a.probability, 6))]
        rows += [
            (answer.image, rank, p.attribute, p.object, round(p.score, 6), p.seen, "", *more)
            for rank, p in enumerate(answer.predictions, 1)
        ] or [(answer.image, "", "", "", "", "", answer.error, *["", ""] * len(columns))]
    header = ["image", "rank", "attribute", "object", "score", "seen", "error"]
    header += [title for name in columns for title in (name, f"{name} probability")]
    echo(csv_text(header, rows), nl=False)


def _as_table(answers: Sequence["Answer"]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in ("Photo", "Attribute", "Object", "Score", "In training"):
        table.add_column(title, overflow="fold", justify="right" if title == "Score" else "left")
    for answer in answers:
        if answer.error:
            table.add_row(answer.image, "unreadable")
        for rank, each in enumerate(answer.predictions):
            name, seen = "" if rank else answer.image, "seen" if each.seen else "unseen"
            table.add_row(name, each.attribute, each.object, f"{each.score:.3f}", seen)
        for column, best in answer.attributes.items():
            table.add_row("", f"{column}: {best.name}", "", f"{best.probability:.0%}")
    console.print(table)
