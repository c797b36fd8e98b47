"""Normalisation of labels and file names, for comparison and display."""

import re
import unicodedata
from collections.abc import Sequence

_INVISIBLE = re.compile(
    r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\ufeff\u200b\u2060\u200e\u200f\u202a-\u202e\u00ad]"
)
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def plain_name(label: str) -> str:
    """Normalise a label: `Faux.Leather`, `faux_leather` and `Faux  leather` give `faux leather`.

    Labels are tokenised and looked up in this form. A dot between digits stays.
    """
    text = unicodedata.normalize("NFKC", label).lower()
    return " ".join(re.sub(r"_|(?<!\d)\.|\.(?!\d)", " ", text).split()) or text.strip()


def label_key(label: str) -> str:
    """Return the form in which labels are compared: `plain_name`, with `Weiß` equal to `WEISS`."""
    return plain_name(label).casefold()


class LabelIds:
    """Finds a label's id from any spelling of it."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.ids = {label_key(label): index for index, label in enumerate(labels)}
        """Each label's id, by its `plain_name` and by its `label_key`."""
        # The plain name wins, since a run of format 1 may have two labels with the same key.
        self.ids |= {plain_name(label): index for index, label in enumerate(labels)}

    def find(self, text: str) -> int | None:
        """Return the place in `labels` of the label that `text` spells, or None."""
        return self.ids.get(plain_name(text), self.ids.get(label_key(text)))


def visible(text: str) -> str:
    """Remove the control codes, colour codes and zero-width marks left by exports and pasting."""
    return text if text.isprintable() else _INVISIBLE.sub("", text)


def plain_file_name(name: str) -> str:
    """Normalise a file name for comparison: its case, its accents' encoding and its underscores."""
    return unicodedata.normalize("NFC", visible(name)).casefold().replace("_", " ")


def printable(text: str, keep: str = "\n\t") -> str:
    """Replace control codes and undecodable bytes with escapes, except for those in `keep`."""

    def escaped(match: re.Match[str]) -> str:
        character = match[0]
        return character if character in keep else ascii(character)[1:-1]

    return _UNPRINTABLE.sub(escaped, text)


def in_column(label: str, column: str) -> str:
    """Return `label (column)`, the name of a label that occurs in several attribute columns."""
    return f"{label} ({column})"
