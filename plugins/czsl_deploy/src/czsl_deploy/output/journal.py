"""The journal of an answer file, which detects edits and lets a killed command resume.

It is a hidden file of JSON lines. The first holds the settings, and the size and the digest of the
answer file when it was last written whole. Each other line is an `Entry`. An answer that has been
added since then has its text in its entry, so the journal knows every byte that the file may hold.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from czsl_core.utils import atomic

_CHUNK_SIZE = 2**20


class Entry(NamedTuple):
    """One answer. The header of a CSV is an entry without a photo."""

    photo: str
    """Its path from the file's folder."""
    stamp: str
    """What changes when the photo is replaced or repaired."""
    error: str
    size: int
    """The number of bytes in its text."""
    text: str
    """Empty once the file's digest covers it."""


@dataclass(frozen=True)
class Journal:
    """The first line of a journal. Its entries are read when they are needed."""

    path: Path
    settings: dict[str, Any]
    """All that decides the answers, so that one file cannot mix two kinds."""
    size: int = 0
    digest: str = hashlib.sha256().hexdigest()
    """The digest of the first `size` bytes of the answer file."""

    @classmethod
    def read(cls, path: Path) -> "Journal | None":
        """Return the journal at a path, or None if it is missing or has another layout."""
        try:
            with path.open("rb") as file:
                return cls(path, **json.loads(file.readline()))
        except (OSError, ValueError, TypeError):
            return None

    def write(self, entries: Iterable[Entry]) -> None:
        with atomic(self.path) as partial, partial.open("wb") as file:
            file.write(
                as_line({"settings": self.settings, "size": self.size, "digest": self.digest})
            )
            file.writelines(map(as_line, entries))

    def entries(self) -> Iterator[Entry]:
        """Yield the entries in order. They end at a line that a kill or a crash has damaged."""
        with self.path.open("rb") as file:
            file.readline()
            for line in file:
                try:
                    entry = Entry(*json.loads(line))
                except (ValueError, TypeError):
                    return
                yield entry

    def matches(self, answers: Path) -> bool:
        """Return whether a file holds what the digest covers, then a start of the added text."""
        if not answers.exists():
            return self.size == 0
        with answers.open("rb") as file:
            if prefix_digest(file, self.size) != self.digest:
                return False
            for entry in self.entries():
                added = entry.text.encode()
                if not added.startswith(file.read(len(added))):
                    return False
            return not file.read(1)


def journal_path(answers: Path) -> Path:
    return answers.with_name(f".{answers.name}.czsl")


def prefix_digest(file: BinaryIO, size: int) -> str:
    """Read the next `size` bytes of a file, and return their digest."""
    digest = hashlib.sha256()
    for start in range(0, size, _CHUNK_SIZE):
        digest.update(file.read(min(_CHUNK_SIZE, size - start)))
    return digest.hexdigest()


def as_line(item: object) -> bytes:
    return json.dumps(item).encode() + b"\n"
