"""How a text table is saved, so that its copy with answers can be saved alike."""

import json
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class TextStyle:
    delimiter: str
    encoding: str
    """A Unicode encoding. It has a byte-order mark unless the table is plain UTF-8."""
    line_ends: list[str]
    """What ends each line of the file."""

    def with_line_ends(self, row: int, cells: list[str | None]) -> list[str | None]:
        """Return the cells of the row that starts on line `row`, with the file's line breaks."""
        line = row - 1

        def restore(_: re.Match[str]) -> str:
            nonlocal line
            line += 1
            return self.line_ends[line - 1]

        return [cell and re.sub("\n", restore, cell) for cell in cells]


def text_style(path: Path, delimiter: str, encoding: str | None) -> TextStyle:
    content = path.read_bytes()
    detected = json.detect_encoding(content)
    text = content.decode(encoding or detected)
    if detected.startswith("utf-16"):
        unicode = "utf-16"
    elif content == text.lstrip("\ufeff").encode(errors="replace"):
        unicode = "utf-8"
    else:  # Without the mark, Excel would take UTF-8 for the encoding that the table had.
        unicode = "utf-8-sig"
    return TextStyle(delimiter, unicode, re.findall(r"\r+\n?|\n", text))
