"""Reading of the files in zips, tars and folders. A member's name is never a path to write to."""

import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from czsl_core import UserError, utils
from czsl_data.finding import is_junk

MAX_MEMBER_BYTES = 2**30
_DAMAGE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error)
_Opener = Callable[[], IO[Any] | None]


@dataclass(frozen=True)
class Member:
    archive: Path
    parts: tuple[str, ...]
    size: int
    opener: _Opener

    def read(self) -> bytes:
        """Return the file's content. Call this before advancing to the next member."""
        where = f"{'/'.join(self.parts)} in {self.archive}"
        if self.size > MAX_MEMBER_BYTES:
            raise UserError(f"{where} is larger than the limit of {MAX_MEMBER_BYTES:,} bytes.")
        try:
            file = self.opener()
            assert file is not None
            with file:
                return file.read()
        except _DAMAGE as error:
            raise _damaged(where, error) from error


def _damaged(where: object, error: Exception) -> UserError:
    return UserError(
        f"Cannot read {where}: {utils.first_line(error).rstrip('.:')}. "
        "If it is a download, it may be incomplete: get it again."
    )


def members_of(sources: Iterable[Path]) -> Iterator[Member]:
    """Yield the regular files of each archive or folder. A .t7 file is yielded as it is."""
    for source in sources:
        try:
            for name, size, opener in _entries(source):
                names = name.replace("\\", "/").split("/")
                parts = tuple(part for part in names if part not in ("", "."))
                if parts and not _is_junk_member(source, parts):
                    yield Member(source, parts, size, opener)
        except _DAMAGE as error:
            raise _damaged(source, error) from error


def _is_junk_member(source: Path, parts: tuple[str, ...]) -> bool:
    if "__MACOSX" in parts:
        return True
    if source.is_dir():
        below_source = parts[len(source.absolute().parts) - 1 :]
        return any(map(is_junk, below_source))
    return is_junk(parts[-1])


def _entries(source: Path) -> Iterator[tuple[str, int, _Opener]]:
    if source.is_dir() or source.suffix == ".t7":  # A .t7 file is itself a zip archive.
        files = sorted(source.rglob("*")) if source.is_dir() else [source]
        for file in files:
            if file.is_file():
                yield file.absolute().as_posix(), file.stat().st_size, partial(file.open, "rb")
    elif tarfile.is_tarfile(source):
        with tarfile.open(source) as tar:
            for item in tar:
                if item.isfile():
                    yield item.name, item.size, partial(tar.extractfile, item)
    else:
        with zipfile.ZipFile(source) as archive:
            for info in archive.infolist():
                if not info.is_dir():
                    yield info.filename, info.file_size, partial(archive.open, info)
