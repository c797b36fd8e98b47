"""A file of answers that grows as they come, and can be resumed."""

import json
import os
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib import util
from pathlib import Path
from typing import Any, BinaryIO

from filelock import Timeout

from czsl_core import Answer, UserError
from czsl_core.utils import atomic, check_writable, csv_text, listed, locked, printable
from czsl_deploy.output.formats import AnswerColumns, as_record
from czsl_deploy.output.journal import Entry, Journal, as_line, journal_path, prefix_digest

SUFFIXES = (".csv", ".jsonl", ".parquet")


def check_answer_file(path: Path, resume: bool) -> None:
    """Refuse what can be refused before the model loads."""
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"--out takes a file that ends in .csv, .jsonl or .parquet, not {path}.")
    check_writable(path)
    check_writable(journal_path(path))
    if _is_parquet(path) and util.find_spec("pyarrow") is None:
        raise UserError("A .parquet file needs pyarrow: pip install pyarrow")
    if resume:
        return
    if path.exists():
        raise UserError(f"{path} exists. Add --resume to add to it, or choose another --out.")
    if _is_started(path):
        raise UserError(
            f"{path} is unfinished: its answers so far are in {journal_path(path).name}. "
            "Add --resume to finish it, or choose another --out."
        )


class AnswerFile:
    """Writes each answer to the journal, and then to the file.

    A Parquet file cannot grow, so its answers wait in the journal until the end.
    """

    def __init__(self, path: Path, columns: AnswerColumns, settings: Mapping[str, Any]) -> None:
        """`settings` has all that decides the answers. A file is resumed only with the same."""
        self.path = path
        self.errors = 0
        """How many of the finished file's photos could not be read."""
        self.first_error = ""
        self._columns = columns
        self._settings = json.loads(json.dumps(settings))
        self._is_csv = path.suffix.lower() == ".csv"
        self._journal_path = journal_path(path)
        self._next_journal_path = self._journal_path.with_suffix(".next")
        self._stamps: dict[str, str] = {}
        self._journal: BinaryIO
        self._file: BinaryIO | None = None

    @contextmanager
    def opened(self, photos: Sequence[str]) -> Iterator[list[bool]]:
        """Lock the file, and yield whether each photo still needs an answer.

        A half-written answer is completed, and that of a photo that has changed is removed.
        A file that was modified is refused, and stays as it is.
        """
        with _write_lock(self.path):
            keys = [self._key(photo) for photo in photos]
            self._stamps = dict(zip(keys, map(_stamp, photos), strict=True))
            needed = _unanswered(keys, self._start())
            with ExitStack() as files:
                self._journal = files.enter_context(self._journal_path.open("ab"))
                if not _is_parquet(self.path):
                    self._file = files.enter_context(self.path.open("ab"))
                if self._is_csv and not self.path.stat().st_size:
                    self._append("", "", csv_text(self._columns.header, []))
                yield needed
            entries = self._rewrite(self._checked_journal())
        errors = [entry.error for entry in entries if entry.error]
        if errors:
            self.errors = len(errors)
            self.first_error = errors[0]

    def add(self, answer: Answer) -> None:
        if self._is_csv:
            first, *rest = self._columns.rows(answer)
            text = csv_text(first, rest)  # type: ignore[arg-type]
        else:
            text = json.dumps(as_record(answer), allow_nan=False) + "\n"
        self._append(self._key(answer.image or ""), answer.error or "", text)

    def _append(self, photo: str, error: str, text: str) -> None:
        """Write the journal first, so that after a kill it knows all that the file has."""
        text = printable(text, keep="\n\r\t")
        content = text.encode()
        entry = Entry(photo, self._stamps.get(photo, ""), error, len(content), text)
        self._journal.write(as_line(entry))
        self._journal.flush()
        if self._file is not None:
            self._file.write(content)
            self._file.flush()

    def _key(self, photo: str) -> str:
        try:
            return os.path.relpath(photo, self.path.parent)
        except ValueError:  # On another drive.
            return str(Path(photo).absolute())

    def _start(self) -> list[Entry]:
        """Start a new journal or resume the file, and return the answers that it has."""
        if not _is_started(self.path):
            _remove(self._next_journal_path)
            Journal(self._journal_path, self._settings).write([])
            return []
        next_journal = Journal.read(self._next_journal_path)
        if next_journal is not None and next_journal.matches(self.path):
            next_journal.path.replace(self._journal_path)
        journal = self._checked_journal()
        answered = {entry.photo for entry in journal.entries() if entry.photo}
        if answered and answered.isdisjoint(self._stamps):
            raise UserError(
                f"{self.path} has none of these photos. Resume with the same paths, from the same "
                "folder, or choose another --out."
            )
        return self._rewrite(journal)

    def _checked_journal(self) -> Journal:
        journal = Journal.read(self._journal_path)
        if journal is None:
            raise UserError(
                f"Cannot resume {self.path}: its journal, {self._journal_path.name}, is missing or "
                "was written by another version of czsl. Choose another --out."
            )
        changed = [
            name
            for name in self._settings | journal.settings
            if self._settings.get(name) != journal.settings.get(name)
        ]
        if changed:
            raise UserError(
                f"Cannot resume {self.path}: it was started with other settings "
                f"({listed(changed)}). Use the same ones, or choose another --out."
            )
        if not journal.matches(self.path):
            raise UserError(
                f"{self.path} was modified after czsl wrote it, so it is left as it is. "
                "Choose another --out."
            )
        return journal

    def _rewrite(self, journal: Journal) -> list[Entry]:
        """Write the file whole, with the answers that still hold, and return their entries.

        The new journal is written before the file is replaced, and takes the old one's place
        after. So wherever a kill comes, one of the two matches the file.
        """
        kept: list[Entry] = []

        def answers() -> Iterator[bytes]:
            with closing(self._stored_answers(journal)) as stored:
                for entry in journal.entries():
                    content = entry.text.encode() or next(stored)
                    if not self._has_changed(entry):
                        kept.append(entry._replace(text=""))
                        yield content

        with atomic(self.path) as partial:
            if _is_parquet(self.path):
                from czsl_deploy.output.parquet import write_parquet

                write_parquet(partial, answers(), self._columns)
            else:
                with partial.open("wb") as file:
                    file.writelines(answers())
            size = partial.stat().st_size
            with partial.open("rb") as written:
                digest = prefix_digest(written, size)
            Journal(self._next_journal_path, self._settings, size, digest).write(kept)
        self._next_journal_path.replace(self._journal_path)
        return kept

    def _stored_answers(self, journal: Journal) -> Generator[bytes, None, None]:
        """Yield the text of each answer that the journal's digest covers."""
        if _is_parquet(self.path):
            from czsl_deploy.output.parquet import parquet_lines

            yield from parquet_lines(self.path)
            return
        with self.path.open("rb") as file:
            for entry in journal.entries():
                yield file.read(entry.size)

    def _has_changed(self, entry: Entry) -> bool:
        """A photo that is gone, or is not asked for this time, keeps its answer."""
        stamp = self._stamps.get(entry.photo, "")
        return stamp not in ("", entry.stamp)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _is_started(path: Path) -> bool:
    """Return whether there is anything to resume. A deleted file starts anew."""
    if path.exists():
        return True
    journal = Journal.read(journal_path(path))
    return _is_parquet(path) and journal is not None and journal.size == 0


def _stamp(photo: str) -> str:
    """Return what changes when a photo is replaced or repaired, or "" if it is not there."""
    try:
        status = os.stat(photo)  # noqa: PTH116  A Path for each of a million photos takes seconds.
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_mode}"


def _unanswered(photos: Sequence[str], entries: Sequence[Entry]) -> list[bool]:
    """Return whether each photo needs an answer. One that is listed twice gets two."""
    answers = Counter(entry.photo for entry in entries)
    needed = []
    for photo in photos:
        needed.append(answers[photo] <= 0)
        answers[photo] -= 1
    return needed


@contextmanager
def _write_lock(path: Path) -> Iterator[None]:
    lock = path.with_name(f".{path.name}.lock")
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(lock, wait=False))
        except Timeout as error:
            raise UserError(f"Another czsl is writing to {path} now.") from error
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}.") from error
        stack.callback(_remove, lock)
        yield


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
