"""CSV output that is safe from formula injection in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from numbers import Number

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return `header` and `rows` as CSV. Each cell is passed through `without_formula`."""
    lines = []
    for row in (header, *rows):
        line = io.StringIO()
        # The writer quotes only the line breaks that are in its own terminator, which has both.
        csv.writer(line).writerow(map(without_formula, row))
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines)


def without_formula(cell: object) -> object:
    """Return a cell with a ' before text that a spreadsheet would take for a formula."""
    if cell is None or isinstance(cell, Number):
        return cell
    text = str(cell)
    risky = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r", "\n"))
    return f"'{text}" if risky else text
