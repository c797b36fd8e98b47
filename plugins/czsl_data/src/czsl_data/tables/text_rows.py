"""Delimited text as rows, through the standard library's strict parser."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from czsl_data.tables.values import BadRow

_PHOTO = re.compile(r"\.(?:jpe?g|png|webp|heic|tiff?)\b", re.IGNORECASE)
_BAD_QUOTE = (
    "a quotation mark is not closed, or text follows it. Put the whole cell in quotes, and write a "
    'quote inside it as ""'
)


def uses_quotes(path: Path, text: str, delimiter: str) -> bool:
    """Return whether quotes enclose cells. Many a TSV never quotes, and has them as text."""
    if delimiter != "\t" or "\t" not in text:
        return True
    try:
        list(text_rows(path, text, delimiter, is_quoted=True))
    except BadRow:
        return False
    return True


def text_rows(
    path: Path, text: str, delimiter: str, is_quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the number of its first line.

    Args:
        path: The file, for messages.
        text: Its content, with a line feed for every line end.
        delimiter: What separates the cells.
        is_quoted: The result of `uses_quotes`.

    Raises:
        BadRow: A quotation mark is out of place.
    """
    # The parser can skip spaces before a quoted cell, but not after it.
    lines = re.sub(rf'" +(?=[{delimiter}\n]|\Z)', '"', text).split("\n")
    reader = csv.reader(
        (f"{line}\n" for line in lines),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    widths: set[int] = set()
    start = 0
    try:
        for cells in reader:
            if _joins_cells(lines[start : reader.line_num], cells, delimiter, widths):
                raise csv.Error
            yield start + 1, cells
            if len(cells) > 1:
                widths.add(len(cells))
            start = reader.line_num
    except csv.Error as error:
        raise BadRow(f"{path}, row {start + 1}: {_BAD_QUOTE}.") from error


def _joins_cells(
    lines: Sequence[str], cells: Sequence[str], delimiter: str, widths: Collection[int]
) -> bool:
    """Return whether two stray quotes have made one cell of several, which no parser can tell.

    Args:
        lines: The lines that were read as one row.
        cells: Its cells.
        delimiter: What separates them.
        widths: How many cells the rows above have.
    """

    def is_whole_row(line: str) -> bool:
        return line.count(delimiter) + 1 in widths

    if len(lines) == 1 and len(cells) in widths:
        return False
    if not any(delimiter in cell for cell in cells) or not is_whole_row(lines[0]):
        return False
    if delimiter == "\t":  # A cell rarely holds a tab, but may well hold commas and line breaks.
        return True
    return len(lines) > 1 and all(
        is_whole_row(line) and _PHOTO.search(line) for line in lines if line.strip()
    )
