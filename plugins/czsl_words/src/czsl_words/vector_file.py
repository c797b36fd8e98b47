"""A reader for word vectors in the text format of GloVe and fastText, and word2vec's binary one."""

import gzip
import io
import math
import re
import struct
import unicodedata
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import IO, Any

from czsl_core import UserError

TEXT_SUFFIXES = (".txt", ".vec")
_FIELD = re.compile(r"[^ \t\n]+")  # Other kinds of space occur inside published words.
_HEADER = re.compile(r"\s*\d+\s+\d+\s*")


def read_vectors(path: Path, member: str | None, words: Collection[str]) -> dict[str, list[float]]:
    """Return the vectors of those lower-case `words` that the file has, keeping no others."""
    try:
        with _opened(path, member, words) as lines:
            return _pick(lines, words, path)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read word vectors from {path}: {reason}.") from error


@contextmanager
def _opened(path: Path, member: str | None, words: Collection[str]) -> Iterator[Iterable[str]]:
    with ExitStack() as stack:
        stream: IO[bytes] | gzip.GzipFile = stack.enter_context(path.open("rb"))
        if path.suffix.lower() == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            stream = archive.open(_choose(archive.namelist(), member, path))
        elif member:
            raise UserError(f"words.glove.member names a file in a zip, and {path} is no zip.")
        elif path.suffix.lower() == ".gz":
            stream = gzip.GzipFile(fileobj=stream)
        if ".bin" in map(str.lower, Path(member or path).suffixes):
            yield _binary_lines(stream, words, path)
        else:
            # word2vec cuts long words within a character. Such a word matches no name.
            yield stack.enter_context(io.TextIOWrapper(stream, "utf-8-sig", errors="replace"))


def _binary_lines(stream: Any, words: Collection[str], path: Path) -> Iterator[str]:
    """Yield the first row of a word2vec .bin, and those of `words`, as lines of text."""
    header = stream.readline(40).decode("latin-1")
    if not _HEADER.fullmatch(header):
        raise UserError(f"{path} is not in word2vec's format. Of fastText's, use the .vec file.")
    count, width = map(int, header.split())
    for row in range(count):
        spelt = b"".join(takewhile(bool, iter(partial(stream.read, 1), b" ")))
        values = stream.read(4 * width)
        if len(values) < 4 * width:
            raise UserError(f"{path} is cut off: it has {row:,} of its {count:,} words.")
        word = spelt.strip().decode(errors="replace") or "?"
        if not row or unicodedata.normalize("NFKC", word).lower() in words:
            yield " ".join([word, *map(repr, struct.unpack(f"<{width}f", values))])


def _choose(names: list[str], member: str | None, path: Path) -> str:
    """Return the zip member to read: `member`, else the only text file, else the only 300d one."""
    # macOS adds a hidden twin of each file to a zip.
    texts = [
        name
        for name in names
        if name.lower().endswith(TEXT_SUFFIXES) and not PurePosixPath(name).name.startswith(".")
    ]
    if member:
        fitting = [name for name in names if member in (name, PurePosixPath(name).name)]
    else:
        fitting = [name for name in texts if "300d" in name] or texts
    if len(fitting) != 1:
        raise UserError(
            f"Say which file of {path} holds the vectors, with --set words.glove.member=NAME. "
            f"Its text files are: {', '.join(texts[:10]) or 'none'}."
        )
    return fitting[0]


def _pick(lines: Iterable[str], words: Collection[str], path: Path) -> dict[str, list[float]]:
    exact: dict[str, tuple[int, list[float]]] = {}
    other_case: dict[str, list[float]] = {}
    width, last = 0, (0, "")
    for number, line in enumerate(lines, 1):
        head = _FIELD.search(line)
        if head is None or (not width and _HEADER.fullmatch(line)):
            continue
        if "\0" in line and not width:
            raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8, a word a line.")
        last = number, line
        width = width or len(_row(number, line, width, path)[1])
        spelt = unicodedata.normalize("NFKC", head[0])
        if (word := spelt.lower()) not in words:
            continue
        is_phrase, vector = _row(number, line, width, path)
        if is_phrase:
            continue
        if head[0] != word:
            other_case.setdefault(word, vector)
        elif exact.setdefault(word, (number, vector))[1] != vector:
            raise UserError(
                f"{path} has two vectors for '{word}', on lines {exact[word][0]:,} and {number:,}. "
                "Keep one."
            )
    if not width:
        raise UserError(f"{path} has no word vectors.")
    _row(*last, width, path)  # A download that was cut off ends in a short line.
    return other_case | {word: vector for word, (_, vector) in exact.items()}


def _row(number: int, line: str, width: int, path: Path) -> tuple[bool, list[float]]:
    """Parse a line into whether it holds a phrase, as a few in glove.840B do, and its vector."""
    _, *fields = _FIELD.findall(line)
    is_phrase = 0 < width < len(fields) and not math.isfinite(_number(fields[0]))
    fields = fields[-width:] if is_phrase else fields
    vector = [_number(field) for field in fields]
    if wrong := [f for f, value in zip(fields, vector, strict=True) if not math.isfinite(value)]:
        fault = f"has '{wrong[0][:30]}' where a number belongs"
    elif not vector:
        fault = f"has no numbers after '{line.strip()[:30]}'"
    elif width and len(vector) != width:
        fault = f"has {len(vector)} numbers, and the first vector has {width}"
    else:
        return is_phrase, vector
    raise UserError(
        f"Line {number:,} of {path} {fault}. Each line is a word and its numbers, separated by "
        "spaces, as in: red 0.12 -0.5 0.3"
    )


def _number(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        return math.nan
