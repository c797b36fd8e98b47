"""What one cell says: its text, the labels or photos that it lists, a field of its record."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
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
_PARSE_ERRORS = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)

TOO_DEEP = f"a cell has lists or records nested more than {_DEEPEST} deep"


class BadRow(UserError):
    """The error for a row that cannot be read in the way that is being tried."""


class SheetError(str):
    """A workbook's error cell, such as #N/A. It is read as empty."""


class RepeatedKey(str):
    """The last value of a key that a JSON record has twice. It is an error in a column in use."""


def text_of(cell: Any) -> str | None:
    """Return a cell as stripped text, or None if it holds several values or bytes."""
    if isinstance(cell, SheetError):
        return ""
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
        below: list[Any] = []
        for item in level:
            if isinstance(item, dict):
                below.extend(item.values())
            elif isinstance(item, list | tuple):
                below.extend(item)
        if not below:
            return False
        level = below
    return True


def key_values(text: str) -> dict[str, str]:
    """Return the record that Magento spells `color=Red,size=S`. It is empty for other text."""
    before, *pieces = _KEY.split(text)
    if before:
        return {}
    return {key: value.strip(' "') for key, value in zip(pieces[::2], pieces[1::2], strict=True)}


def with_key_value(text: str, key: str, value: str) -> str:
    """Return a cell such as `color=,size=S` with a value for one of its empty keys."""
    empty = re.compile(rf'(?:^\s*|, ?){re.escape(key)}="?(?=[\s"]*(?:,|$))')
    return empty.sub(lambda found: found[0] + value, text, count=1)


def parsed(cell: Any) -> Any:
    """Return the list or the record that a text spells, or else the cell itself."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    if not text.endswith(("]", "}", ")")):
        return cell
    if _PRINTED_LIST.fullmatch(text):
        items = re.findall(_QUOTED, text.partition("dtype=")[0])
        with suppress(*_PARSE_ERRORS):
            return list(map(ast.literal_eval, items))
    if not text.startswith(("[", "{")):
        return cell
    for parse in (json.loads, ast.literal_eval):
        with suppress(*_PARSE_ERRORS):
            value = parse(text)
            return cell if is_too_deep(value) else value
    if re.fullmatch(r"\[[^][]*\]|\{[^{}]*\}", text):
        return [item.strip(' "') for item in text[1:-1].split(",")]
    return cell


def field_of(cell: Any, path: Sequence[str]) -> Any:
    """Follow keys into a record. A list is followed item by item, unless the key is a number."""
    if not path:
        return cell
    key, *rest = path
    cell = parsed(cell)
    if isinstance(cell, str):
        cell = key_values(cell)
    if isinstance(cell, dict):
        if key in cell:
            return field_of(cell[key], rest)
        alike = [other for other in cell if plain_name(str(other)) == plain_name(key)]
        return field_of(cell[alike[0]], rest) if alike else None
    if not isinstance(cell, list):
        return None
    if key.isdecimal():
        return field_of(cell[int(key)], rest) if int(key) < len(cell) else None
    fields = [field_of(item, path) for item in cell]
    return [field for field in fields if field is not None] or None


def items_of(cell: Any) -> list[str] | None:
    """Return the texts in a list, or in Label Studio's choices. None if it holds anything else."""
    if isinstance(cell, dict):
        return _chosen_items(cell)
    if isinstance(cell, set):
        cell = sorted(cell, key=str)
    if not isinstance(cell, list | tuple):
        text = text_of(cell)
        if text is None:
            return None
        return [text] if text else []
    texts = []
    for item in cell:
        inner = items_of(item)
        if inner is None:
            return None
        texts += inner
    return list(dict.fromkeys(texts))


def _chosen_items(value: dict[str, Any]) -> list[str] | None:
    if "taxonomy" in value:
        paths = value["taxonomy"]
        if not isinstance(paths, list):
            return []
        # Each path ends in the label.
        return items_of([path[-1:] if isinstance(path, list) else path for path in paths])
    return items_of(value["choices"]) if "choices" in value else None


def listed_labels(
    cells: Sequence[str | list[str]], commas: bool | None, *, rarely: bool = False
) -> list[list[str]]:
    """Return the labels of each cell of a column, where a text may list several.

    Semicolons and bars separate labels.

    Args:
        cells: Texts, or lists of labels, which are kept as they are.
        commas: Whether commas separate labels too. If None, they do between items of which one
            stands alone in another cell.
        rarely: Take a text for a list only if every item stands alone in another cell.
    """
    items = {cell: _stripped(_ITEM.findall(cell)) for cell in cells if isinstance(cell, str)}
    alone = set(map(plain_name, items))
    if not rarely:
        alone.update(map(plain_name, chain.from_iterable(items.values())))

    def cut(item: str) -> list[str]:
        pieces = _stripped(_COMMA.split(item))
        if commas:
            return [piece.replace("\\,", ",") for piece in pieces]
        if commas is None and not alone.isdisjoint(map(plain_name, pieces)):
            return pieces
        return [item]

    labels = {}
    for text in items:
        labels[text] = _stripped(chain.from_iterable(map(cut, items[text])))
        if rarely and not alone.issuperset(map(plain_name, labels[text])):
            labels[text] = [text]
    return [labels[cell] if isinstance(cell, str) else cell for cell in cells]


def _stripped(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, items))))
