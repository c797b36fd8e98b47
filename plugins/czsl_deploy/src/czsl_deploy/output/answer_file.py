"""An append-only file of answers that can be resumed."""

import csv
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import util
from pathlib import Path
from typing import Any, BinaryIO

from filelock import Timeout

from czsl_core import Answer, UserError
from czsl_core.utils import atomic, check_writable, csv_text, locked, printable
from czsl_deploy.output.formats import AnswerColumns, as_record
from czsl_deploy.output.journal import Entry, Journal, as_line, journal_path, line_hash, stamp_of

SUFFIXES = (".csv", ".jsonl", ".parquet")


def check_answer_file(path: Path, resume: bool) -> None:
    """Refuse what can be refused before the model loads."""
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"--out takes a file that ends in .csv, .jsonl or .parquet, not {path}.")
    for each in (path, _spool(path), journal_path(path)):
        check_writable(each)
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
    def __init__(self, path: Path, sheet: AnswerColumns, question: Mapping[str, Any]) -> None:
        self.path, self.sheet, self._journal = path, sheet, Journal(path, question)
        self.errors, self.first_error = 0, ""
        self._spool, self._is_csv = _spool(path), path.suffix.lower() == ".csv"
        self._stamps: dict[str, str] = {}
        self._files: tuple[BinaryIO, BinaryIO]

    @contextmanager
    def opened(self, photos: Sequence[str]) -> Iterator[list[bool]]:
        """Take the file, and yield whether each photo still wants its answer.

        An answer that was half written is cut off, and so is that of a photo that has changed.
        A file that is otherwise not as czsl left it is refused, and stays as it is.
        """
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
            lacking = self._take_up(photos)
            with self._journal.path.open("ab") as journal, self._spool.open("ab") as spool:
                self._files = journal, spool
                if self._is_csv and not spool.tell():
                    self._write("", None, csv_text(self.sheet.header, []))
                yield lacking
                for file in self._files:
                    os.fsync(file.fileno())
                if self._spool != self.path:
                    self._finish_parquet(journal)
            if self._spool != self.path:
                self._spool.unlink()

    def add(self, answer: Answer) -> None:
        self._count_error(answer.error)
        if self._is_csv:
            first, *rest = self.sheet.rows(answer)
            text = csv_text(first, rest)  # type: ignore[arg-type]
        else:
            text = json.dumps(as_record(answer), allow_nan=False) + "\n"
        self._write(self._key(answer.image or ""), answer.error, text)

    def _write(self, photo: str, error: str | None, text: str) -> None:
        """Write the journal first, so that after a kill it knows all that the file has."""
        content = printable(text, keep="\n\r\t").encode()
        entry = Entry(photo, self._stamps.get(photo, ""), error or "", _hashes(content))
        for file, data in zip(self._files, (as_line(entry), content), strict=True):
            file.write(data)
            file.flush()

    def _key(self, photo: str) -> str:
        try:
            return os.path.relpath(photo, self.path.parent)
        except ValueError:  # On another drive.
            return str(Path(photo).absolute())

    def _take_up(self, photos: Sequence[str]) -> list[bool]:
        """Leave in the file and the journal only the answers that still hold."""
        keys, journal = list(map(self._key, photos)), self._journal
        stamps = dict(zip(keys, map(stamp_of, photos), strict=True))
        if self.path.exists() or self._spool.exists():
            journal.read()
        if any(each.photo for each in journal.entries) and not any(
            e.photo in stamps for e in journal.entries
        ):
            raise UserError(
                f"{self.path} has none of these photos. Resume with the same paths, from the same "
                "folder, or choose another --out."
            )
        kept: list[Entry] = []
        with atomic(self._spool) as partial, partial.open("wb") as file:
            for entry, content in self._answers():
                if stamps.get(entry.photo, entry.stamp) in (entry.stamp, ""):
                    kept.append(entry._replace(lines=_hashes(content)))
                    file.write(content)
        journal.write(kept)
        journal.entries, done, lacking = [], Counter(each.photo for each in kept), []
        for entry in kept:
            self._count_error(entry.error)
        for key in keys:
            lacking.append(done[key] <= 0)
            done[key] -= 1
        self._stamps = stamps
        return lacking

    def _answers(self) -> Iterator[tuple[Entry, bytes]]:
        """Yield each answer that the file has whole, with its bytes."""
        entries, is_parquet = self._journal.entries, self._spool != self.path
        if (
            is_parquet
            and self.path.exists()
            and _file_hash(self.path) not in self._journal.whole_files
        ):
            raise self._changed(self.path)
        if self._spool.exists():
            with self._spool.open("rb") as file:
                yield from self._checked(file)
        elif self.path.exists():
            from czsl_deploy.output.parquet import parquet_lines

            yield from zip(entries, parquet_lines(self.path), strict=False)

    def _checked(self, file: BinaryIO) -> Iterator[tuple[Entry, bytes]]:
        lines = enumerate(file, 1)
        entries, cut_off = self._journal.entries, self._journal.cut_off
        for index, entry in enumerate(entries):
            content = b""
            for expected in entry.lines.split():
                number, line = next(lines, (0, b""))
                if not line.endswith(b"\n") and not self._is_whole(content, line):
                    cut_off.update(
                        f"{each.photo} {place} {own}"
                        for each in entries[index:]
                        for place, own in enumerate(each.lines.split())
                    )
                    return
                found = line_hash(line := line.removesuffix(b"\n") + b"\n")
                if (
                    found != expected
                    and f"{entry.photo} {content.count(10)} {found}" not in cut_off
                ):
                    raise self._changed(f"{self._spool}, line {number}")
                content += line
            yield entry, content
        for number, _ in lines:
            raise self._changed(f"{self._spool}, line {number}")

    def _is_whole(self, before: bytes, line: bytes) -> bool:
        """Return whether a last line lacks only its end, as an editor may leave it."""
        with suppress(ValueError, csv.Error):
            if not self._is_csv:
                return bool(json.loads(line))
            *_, row = csv.reader((before + line).decode(errors="replace").splitlines(True))
            return (
                bool(line) and len(row) >= len(self.sheet.header) and row[-1] in ("True", "False")
            )
        return False

    def _finish_parquet(self, journal: BinaryIO) -> None:
        from czsl_deploy.output.parquet import lines_to_parquet

        with atomic(self.path) as partial:
            lines_to_parquet(self._spool, partial, self.sheet)
            journal.write(as_line(_file_hash(partial)))
            journal.flush()

    def _count_error(self, error: str | None) -> None:
        self.errors, self.first_error = self.errors + bool(error), self.first_error or error or ""

    def _changed(self, place: object) -> UserError:
        return UserError(
            f"{place}: this is not as czsl left it, so it may hold someone's work. Nothing has "
            "been changed. Choose another --out."
        )


def _hashes(content: bytes) -> str:
    return " ".join(line_hash(line + b"\n") for line in content.split(b"\n")[:-1])


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
