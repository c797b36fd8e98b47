"""Parsing of pairs as users type them: one on the command line, or a file of them."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher, get_close_matches
from pathlib import Path

from czsl_core import UserError, plain_name
from czsl_core.utils import LabelIds, listed, read_text, visible
from czsl_data import data_formats

MARKS = r"[+/,;|\t]+"


def parse_pair(text: str, attributes: Sequence[str], objects: Sequence[str]) -> tuple[int, int]:
    """Return the ids in `red handbags`, `red+handbags`, `red/handbags` or `Red, Handbags`."""
    return _parse(text, LabelNames("attribute", attributes), LabelNames("object", objects))


def read_pair_list(
    path: Path, attributes: Sequence[str], objects: Sequence[str]
) -> list[tuple[int, int]]:
    """Read the distinct pairs, in order, from a file with one per line or a table with a header."""
    attribute_names = LabelNames("attribute", attributes)
    object_names = LabelNames("object", objects)
    pairs = []
    for row, texts in _entries(path):
        try:
            if len(texts) == 1:
                pairs.append(_parse(texts[0], attribute_names, object_names))
            else:
                pairs.append((attribute_names.id_of(texts[0]), object_names.id_of(texts[1])))
        except UserError as error:
            raise UserError(f"{path}, row {row}: {error}") from error
    if not pairs:
        raise UserError(f"{path} lists no pairs. Write one on each line, such as 'red handbags'.")
    return list(dict.fromkeys(pairs))


def _entries(path: Path) -> list[tuple[int, tuple[str, ...]]]:
    for data_format in data_formats().values():
        rows = data_format.read_pairs(path)
        if rows is not None:
            return [(row, (attribute, object_)) for row, attribute, object_ in rows]
    lines = [visible(line).strip() for line in read_text(path).split("\n")]
    return [
        (row, (line.strip(",;"),))
        for row, line in enumerate(lines, start=1)
        if line.strip(",;") and not re.match(r"#(\s|$)", line)
    ]


class LabelNames(LabelIds):
    def __init__(self, kind: str, names: Sequence[str]) -> None:
        super().__init__(names)
        self.kind = kind
        self.names = names

    def find(self, text: str) -> int | None:
        found = super().find(text)
        if found is None:
            return super().find(text.strip("\"'“”‘’ "))
        return found

    def nearest(self, text: str, cutoff: float = 0.6) -> str | None:
        return next(iter(get_close_matches(plain_name(text), self.ids, 1, cutoff)), None)

    def likeness(self, text: str) -> float:
        return SequenceMatcher(None, plain_name(text), self.nearest(text, 0) or "").ratio()

    def id_of(self, text: str) -> int:
        found = self.find(text)
        if found is not None:
            return found
        if not text:
            raise UserError(f"The {self.kind} is empty.")
        near = self.nearest(text)
        if near:
            hint = f"Did you mean '{self.names[self.ids[near]]}'?"
        else:
            hint = f"Choose from: {listed(self.names, limit=20)}."
        raise UserError(f"Unknown {self.kind} '{text.strip()}'. {hint}")


def _parse(text: str, attributes: LabelNames, objects: LabelNames) -> tuple[int, int]:
    text = text.strip()
    tried: list[tuple[str, str]] = []
    # A mark decides where spaces alone would be ambiguous. Names may contain marks too.
    for separator in (MARKS, r"[+/,;|]", r"[\s_]+", "-"):
        cuts = [(text[: m.start()], text[m.end() :]) for m in re.finditer(separator, text)]
        cuts = [(left, right) for left, right in cuts if left.strip() and right.strip()]
        ids = [(attributes.find(left), objects.find(right)) for left, right in cuts]
        found = list(dict.fromkeys((a, o) for a, o in ids if a is not None and o is not None))
        if len(found) == 1:
            return found[0]
        if found:
            choices = " or ".join(f"'{attributes.names[a]}+{objects.names[o]}'" for a, o in found)
            raise UserError(f"'{text}' is ambiguous. Write {choices}.")
        tried += cuts
    if not tried:
        example = f"{attributes.names[0]} {objects.names[0]}"
        raise UserError(f"'{text}' is not a pair. Give an attribute and an object: '{example}'.")
    for left, right in tried:
        if objects.find(left) is not None and attributes.find(right) is not None:
            raise UserError(f"The attribute comes first: '{right.strip()} {left.strip()}'.")
    left, right = max(tried[:20], key=lambda c: attributes.likeness(c[0]) + objects.likeness(c[1]))
    return attributes.id_of(left), objects.id_of(right)
