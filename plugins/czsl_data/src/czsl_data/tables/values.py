"""What one cell says: its text, the labels or photos that it lists, a field of its record."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from czsl_core import UserError, plain_name, utils

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_PRINTED_LIST = re.compile(
    rf"(?:array\()?[\[({{](?:[\s,]*(?:np\.str_\({_QUOTED}\)|{_QUOTED}))+"
    r"[\s,]*[\])}](?:, *dtype.*)?"
)
"""Texts in brackets, as Python and numpy print them. numpy leaves out the commas."""
_ITEM = re.compile(r"(?:&#?\w+;|[^;|])+")
"""One of the labels in a text. The semicolon of an HTML entity separates none."""
_COMMA = re.compile(r"(?<![\d\\])[,，、]|(?<!\\)[,，、](?!\d)")
_AS_TEXT = re.compile("^'(?=[-=+@＝＋－＠])")
"""The mark that keeps a spreadsheet from taking a label for a formula, as czsl's own CSVs have."""
_KEY = re.compile(r"(?:^|,) ?([\w-]+)=")
_DEEPEST = 100

TOO_DEEP = f"a cell has lists or records nested more than {_DEEPEST} deep"


class BadRow(UserError):
    """The error for a row that cannot be read in the way that is being tried."""


class Unreadable(str):
    """The text of a cell that may not be what was meant. It is an error in a column in use."""

    reason = (
        "a quotation mark is not closed, or text follows it. Put the whole cell in quotes, and "
        'write a quote inside it as ""'
    )


def text_of(cell: Any) -> str | None:
    """Return a cell as stripped text, or None if it holds several values or bytes."""
    if isinstance(cell, str):
        return utils.visible(cell).strip()
    if isinstance(cell, list | tuple | set | dict | bytes):
        return None
    if cell is None or cell != cell:
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def as_written(text: str) -> str:
    """Return a cell's text without the quote that keeps it from being a formula."""
    return _AS_TEXT.sub("", text)


def is_too_deep(cell: Any) -> bool:
    """Return whether a cell is nested too deeply to be walked by recursion."""
    level = [cell]
    for _ in range(_DEEPEST + 1):
        nested = (each for each in level if isinstance(each, list | tuple | dict))
        level = [x for each in nested for x in (each.values() if isinstance(each, dict) else each)]
        if not level:
            return False
    return True


def key_values(text: str) -> dict[str, str]:
    """Return the record that Magento spells `color=Red,size=S`. It is empty for other text."""
    before, *pieces = _KEY.split(text)
    pairs = zip(pieces[::2], pieces[1::2], strict=True)
    return {} if before else {key: value.strip(' "') for key, value in pairs}


def parsed(cell: Any) -> Any:
    """Return the list or the record that a text spells, or else the cell itself."""
    if not isinstance(cell, str) or not (text := cell.strip()).endswith(("]", "}", ")")):
        return cell
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if _PRINTED_LIST.fullmatch(text):
            return [ast.literal_eval(each) for each in re.findall(_QUOTED, text.split("dtype=")[0])]
    for parse in (json.loads, ast.literal_eval) if text.startswith(("[", "{")) else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(text)
            return cell if is_too_deep(value) else value
    if re.fullmatch(r"\[[^][]*\]|\{[^{}]*\}", text):
        return [item.strip(' "') for item in text[1:-1].split(",")]
    return cell


def field_of(cell: Any, path: Sequence[str]) -> Any:
    """Follow keys into a record. A list is followed item by item, unless the key is a number."""
    if not path:
        return cell
    cell, key = parsed(cell), path[0]
    if isinstance(cell, str):
        cell = key_values(cell)
    if isinstance(cell, dict):
        keys = [key] if key in cell else [k for k in cell if plain_name(str(k)) == plain_name(key)]
        return field_of(cell[keys[0]], path[1:]) if keys else None
    if isinstance(cell, list) and key.isdecimal():
        return field_of(cell[int(key)], path[1:]) if int(key) < len(cell) else None
    if isinstance(cell, list):
        return [found for each in cell if (found := field_of(each, path)) is not None] or None
    return None


def items_of(cell: Any) -> list[str] | None:
    """Return the texts in a list, or in Label Studio's choices. None if it holds anything else."""
    if isinstance(cell, dict) and "taxonomy" in cell:  # Each path ends in the label.
        paths = cell["taxonomy"] if isinstance(cell["taxonomy"], list) else [None]
        return items_of([path[-1:] if isinstance(path, list) else path for path in paths])
    if isinstance(cell, dict):
        return items_of(cell["choices"]) if "choices" in cell else None
    if not isinstance(cell, list | tuple | set):
        return None if (text := text_of(cell)) is None else [text] * bool(text)
    found = [items_of(each) for each in (sorted(cell, key=str) if type(cell) is set else cell)]
    return None if None in found else list(dict.fromkeys(t for each in found for t in each or ()))


def listed_labels(
    cells: Sequence[str | list[str]], commas: bool | None, *, rarely: bool = False
) -> list[list[str]]:
    """Return the labels of each cell of a column, where a text may list several.

    Semicolons and bars separate labels. So do `commas` or, if that is None, those between items of
    which one stands alone in another cell. If lists come `rarely`, every item must.
    """
    texts = {cell: _stripped(_ITEM.findall(cell)) for cell in cells if isinstance(cell, str)}
    alone = {plain_name(item) for items in texts.values() for item in items if not rarely}
    alone |= set(map(plain_name, texts))

    def cut(item: str) -> list[str]:
        pieces = _stripped(_COMMA.split(item))
        if commas:
            return [piece.replace("\\,", ",") for piece in pieces]
        return pieces if commas is None and alone & set(map(plain_name, pieces)) else [item]

    labels = {
        text: _stripped([p for each in items for p in cut(each)]) for text, items in texts.items()
    }
    for text, found in labels.items() if rarely else ():
        labels[text] = found if alone >= set(map(plain_name, found)) else [text]
    return [labels[cell] if isinstance(cell, str) else cell for cell in cells]


def _stripped(items: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, items))))
