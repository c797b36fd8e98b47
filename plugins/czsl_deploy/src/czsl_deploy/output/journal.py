"""The journal of an answer file, which detects edits."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from czsl_core import UserError
from czsl_core.utils import atomic, listed


class Entry(NamedTuple):
    """One answer. The header of a CSV is an entry without a photo."""

    photo: str
    """Its path from the file's folder."""
    stamp: str
    """What changes when the photo is replaced or repaired."""
    error: str
    lines: str
    """The `line_hash` of each of its lines, with spaces between."""


def journal_path(answers: Path) -> Path:
    return answers.with_name(f".{answers.name}.czsl")


def line_hash(line: bytes) -> str:
    return xxhash.xxh32_hexdigest(line)


def stamp_of(photo: str) -> str:
    with suppress(OSError, ValueError):
        status = os.stat(photo)  # noqa: PTH116  A Path for each of a million photos takes seconds.
        return f"{status.st_size} {status.st_mtime_ns} {status.st_mode}"
    return ""


class Journal:
    """JSON lines: the question, then each `Entry`, and the hash of each finished Parquet file."""

    def __init__(self, answers: Path, question: Mapping[str, Any]) -> None:
        """`question` has all that decides the answers, so that a resume cannot mix two kinds."""
        self.answers, self.path = answers, journal_path(answers)
        self.question = json.loads(json.dumps(question))
        self.entries: list[Entry] = []
        self.whole_files: list[str] = []
        self.cut_off: set[str] = set()
        """The hashes of lines that were lost and written anew, which a backup may still have."""

    def read(self) -> None:
        try:
            with self.path.open("rb") as file:
                before = dict(json.loads(next(file)))
                for each in (json.loads(line) for line in file if line.endswith(b"\n")):
                    if isinstance(each, str):
                        self.whole_files.append(each)
                    elif isinstance(each, dict):
                        self.cut_off.update(each["cut off"])
                    else:
                        self.entries.append(Entry(*each))
        except (OSError, ValueError, LookupError, TypeError, StopIteration) as error:
            raise UserError(
                f"Cannot go on with {self.answers}: {self.path.name}, which says how it was begun, "
                "is not beside it. Choose another --out."
            ) from error
        if changed := [key for key, value in self.question.items() if before.get(key) != value]:
            raise UserError(
                f"{self.answers} was begun with another {listed(changed)}. Give the same, or "
                "choose another --out."
            )

    def write(self, entries: Iterable[Entry]) -> None:
        """Replace the journal with one of these entries."""
        with atomic(self.path) as partial, partial.open("wb") as file:
            file.writelines(
                map(
                    as_line,
                    (self.question, {"cut off": sorted(self.cut_off)}, *self.whole_files[-1:]),
                )
            )
            file.writelines(map(as_line, entries))


def as_line(item: object) -> bytes:
    return json.dumps(item).encode() + b"\n"
