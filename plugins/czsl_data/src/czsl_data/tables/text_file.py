"""A text table exactly as it was saved, so that a copy differs only in the cells that change."""

import codecs
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from czsl_data.tables.cells import Row

_LINE_END = re.compile(r"(\r+\n?|\n)")


@dataclass(frozen=True)
class TextFile:
    """A file's text, and how to save other text in the same way."""

    text: str
    """With the file's own line ends."""
    encoding: str
    """A codec that writes no byte-order mark of its own."""
    prefix: str
    """The byte-order mark, if there is one."""
    suffix: str
    """The end-of-file mark of DOS, if there is one."""

    @classmethod
    def read(cls, path: Path, encoding: str | None) -> "TextFile":
        content = path.read_bytes()
        codec = codecs.lookup(encoding or json.detect_encoding(content)).name.removesuffix("-sig")
        if codec in ("utf-16", "utf-32"):
            is_big_endian = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
            codec += "-be" if is_big_endian else "-le"
        whole = content.decode(codec)
        text = whole.lstrip("\ufeff").rstrip("\x1a")
        start = len(whole) - len(whole.lstrip("\ufeff"))
        return cls(text, codec, prefix=whole[:start], suffix=whole[start + len(text) :])

    @property
    def line_end(self) -> str:
        """What ends the first line."""
        found = _LINE_END.search(self.text)
        return found[0] if found else "\n"

    def can_hold(self, text: str) -> bool:
        try:
            return text.encode(self.encoding).decode(self.encoding) == text
        except UnicodeError:
            return False

    def encode(self, text: str) -> bytes:
        """Return a file with other text. A character that the encoding lacks is spelt out."""
        return f"{self.prefix}{text}{self.suffix}".encode(self.encoding, "backslashreplace")


@dataclass(frozen=True)
class TextTable:
    """A delimited file, cut into raw cells: those still have their quotes and their spaces."""

    file: TextFile
    delimiter: str
    is_quoted: bool
    """False for a TSV whose quotes are text."""
    rows: dict[int, list[str]]
    """The raw cells of every row, titles and blank lines too, by the number of its first line."""
    line_ends: dict[int, str]
    """What ends each row."""

    @classmethod
    def cut(
        cls, file: TextFile, parsed_rows: Iterable[Row], delimiter: str, is_quoted: bool
    ) -> "TextTable":
        """Cut a file where the parser did. A cell takes the delimiters and lines that it holds.

        Args:
            file: The file.
            parsed_rows: All its rows, as `text_rows` gave them.
            delimiter: What separates the cells.
            is_quoted: Whether quotes enclose cells.
        """
        lines_and_ends = iter([*_LINE_END.split(file.text), ""])
        rows, line_ends = {}, {}
        for number, cells in parsed_rows:
            line_count = 1 + sum(cell.count("\n") for cell in cells.values())
            *parts, line_ends[number] = islice(lines_and_ends, 2 * line_count)
            pieces = iter("".join(parts).split(delimiter))
            rows[number] = [
                delimiter.join(islice(pieces, 1 + cell.count(delimiter))) for cell in cells.values()
            ]
        return cls(file, delimiter, is_quoted, rows, line_ends)

    def text_of(self, raw: str) -> str:
        """Return what a raw cell holds."""
        if self.is_quoted and raw.lstrip(" ").startswith('"'):
            return raw.strip(" ")[1:-1].replace('""', '"')
        return raw

    def raw_cell(self, text: str, *, always_quote: bool = False) -> str:
        """Return the raw cell that holds a text."""
        if not self.is_quoted:
            return re.sub(r"[\t\r\n]", " ", text)
        if always_quote or re.search(f'[{self.delimiter}"\r\n]', text):
            return '"' + text.replace('"', '""') + '"'
        return text

    def with_delimiter(self, delimiter: str) -> "TextTable":
        """Return the same cells with another delimiter."""
        if delimiter == self.delimiter:
            return self
        other = replace(self, delimiter=delimiter, is_quoted=True)
        rows = {
            number: [other.raw_cell(self.text_of(raw)) for raw in cells]
            for number, cells in self.rows.items()
        }
        return replace(other, rows=rows)

    def encode(self, changed: Mapping[int, list[str]]) -> bytes:
        """Return the file with other raw cells for some rows."""
        lines = (
            self.delimiter.join(changed.get(number, cells)) + self.line_ends[number]
            for number, cells in self.rows.items()
        )
        return self.file.encode("".join(lines))
