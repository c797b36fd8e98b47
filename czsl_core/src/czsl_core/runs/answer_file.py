"""A file that answers are added to as they come, and that a killed job can go on with."""

import csv
import itertools
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib import util
from pathlib import Path
from typing import Any, BinaryIO

from filelock import Timeout

from czsl_core.data.spreadsheet import csv_text
from czsl_core.errors import UserError, listed
from czsl_core.files import write_json
from czsl_core.locks import locked
from czsl_core.names import printable
from czsl_core.runs.answer_formats import Sheet, as_record
from czsl_core.runs.answers import Answer

SUFFIXES = (".csv", ".jsonl", ".parquet")


def check_answer_file(path: Path, resume: bool) -> None:
    """Refuse what can be refused before the model loads."""
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise UserError(f"--out takes a file that ends in .csv, .jsonl or .parquet, not {path}.")
    if path.suffix.lower() == ".parquet" and util.find_spec("pyarrow") is None:
        raise UserError("A .parquet file needs pyarrow: pip install pyarrow")
    if not resume and (path.exists() or _spool(path).exists()):
        state = "exists" if path.exists() else f"was begun, as {_spool(path).name}"
        raise UserError(f"{path} {state}. Add --resume to go on with it, or choose another --out.")


def _spool(path: Path) -> Path:
    """Return the file that grows. Parquet cannot, so it is made of JSON lines at the end."""
    is_parquet = path.suffix.lower() == ".parquet"
    return path.with_name(f"{path.name}.partial.jsonl") if is_parquet else path


class AnswerFile:
    def __init__(self, path: Path, sheet: Sheet, question: Mapping[str, Any]) -> None:
        """`question` has all that decides the answers, so that a resume cannot mix two kinds."""
        self.path, self.sheet, self.question = path, sheet, json.loads(json.dumps(question))
        self.done: Counter[int] = Counter()
        """How often each photo has been answered, by the hash of its path."""
        self.errors, self.first_error = 0, ""
        self._spool, self._is_csv = _spool(path), path.suffix.lower() == ".csv"
        self._file: BinaryIO

    @contextmanager
    def opened(self) -> Iterator["AnswerFile"]:
        """Take the file, read what it has, and cut off an answer that was half written."""
        lock = self.path.with_name(f".{self.path.name}.lock")
        with ExitStack() as stack:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(locked(lock, wait=False))
            except Timeout as error:
                raise UserError(f"Another czsl is writing to {self.path} now.") from error
            except OSError as error:
                raise UserError(f"Cannot write {self.path}: {error.strerror}.") from error
            stack.callback(_remove, lock)
            self._check_question()
            if self.path.exists() and not self._spool.exists():
                from czsl_core.runs.parquet import parquet_to_lines

                parquet_to_lines(self.path, self._spool)
            self._spool.touch()
            with self._spool.open("rb+") as file:
                file.truncate(self._read_csv(file) if self._is_csv else self._read_lines(file))
            with self._spool.open("ab") as self._file:
                if self._is_csv and not self._file.tell():
                    self._write(csv_text(self.sheet.header, []))
                yield self
                os.fsync(self._file.fileno())
            if self._spool != self.path:
                from czsl_core.runs.parquet import lines_to_parquet

                lines_to_parquet(self._spool, self.path, self.sheet)
                self._spool.unlink()

    def lacking(self, photos: Iterable[str]) -> list[bool]:
        """Return whether each photo still wants its answer."""
        had, wanted = self.done.total(), []
        for key in map(_key, photos):
            wanted.append(not self.done[key])
            if self.done[key]:
                self.done[key] -= 1
        if had and all(wanted):
            raise UserError(
                f"{self.path} has none of these photos. Resume with the same paths, from the same "
                "folder, or choose another --out."
            )
        return wanted

    def add(self, answer: Answer) -> None:
        self._count_error(answer.error)
        if self._is_csv:
            first, *rest = self.sheet.rows(answer)
            self._write(csv_text(first, rest))  # type: ignore[arg-type]
        else:
            self._write(json.dumps(as_record(answer), allow_nan=False) + "\n")

    def _write(self, text: str) -> None:
        self._file.write(printable(text, keep="\n\r\t").encode())
        self._file.flush()

    def _check_question(self) -> None:
        note = self.path.with_name(f".{self.path.name}.czsl")
        if not (self.path.exists() or self._spool.exists()):
            write_json(note, self.question)
        try:
            before = dict(json.loads(note.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise UserError(
                f"Cannot go on with {self.path}: {note.name}, which says how it was begun, is not "
                "beside it. Choose another --out."
            ) from error
        if changed := [key for key, value in self.question.items() if before.get(key) != value]:
            raise UserError(
                f"{self.path} was begun with another {listed(changed)}. Give the same, or choose "
                "another --out."
            )

    def _read_lines(self, file: BinaryIO) -> int:
        """Note the photos that are answered, and return the length of their lines."""
        length = 0
        for number, line in enumerate(_whole_lines(file), 1):
            try:
                record = json.loads(line)
                self._note(record["image"], record.get("error"))
            except (ValueError, LookupError, TypeError) as error:
                raise self._changed(number) from error
            length += len(line)
        return length

    def _read_csv(self, file: BinaryIO) -> int:
        """Note the photos that have all their rows, and return the length of those."""
        read = length = 0

        def lines() -> Iterator[str]:
            nonlocal read
            for line in _whole_lines(file):
                read += len(line)
                yield line.decode(errors="replace")

        reader, header = csv.reader(lines()), next(csv.reader([csv_text(self.sheet.header, [])]))
        for row in itertools.islice(reader, 1):
            if row != header:
                raise self._changed(1)
            length = read
        for row in reader:
            if len(row) == len(header) and row[1] in ("", str(self.question["rows for a photo"])):
                self._note(row[0], row[header.index("error")])
                length = read
        return length

    def _note(self, image: str, error: str | None) -> None:
        self.done[_key(image)] += 1
        self._count_error(error)

    def _count_error(self, error: str | None) -> None:
        self.errors, self.first_error = self.errors + bool(error), self.first_error or error or ""

    def _changed(self, line: int) -> UserError:
        return UserError(
            f"{self._spool}, line {line}: this is not as czsl wrote it. Choose another --out."
        )


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    return (line for line in file if line.endswith(b"\n"))


def _key(image: str) -> int:
    """Hash a path, whether as given or as a CSV spells it."""
    return hash(Path(printable(image).removeprefix("'")).absolute())


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
