"""Output files that the user names. czsl replaces only a file that it wrote and nobody modified.

Each write leaves a receipt in the cache: an empty file, named by the hash of the output's name and
content. If a receipt is lost, czsl refuses to replace that file.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from czsl_core.common.errors import UserError
from czsl_core.common.files import atomic, cache_folder, real_path
from czsl_core.common.partials import partial_in, remove_abandoned


def check_writable(path: Path) -> None:
    """Raise `UserError` unless a file can be written at `path`. This leaves nothing behind."""
    place = real_path(path.parent) / path.name
    folder = next(each for each in place.parents if os.path.lexists(each))
    try:
        for name in place.relative_to(folder).parts:
            with suppress(FileNotFoundError):  # Any other error is the file system's refusal.
                (folder / name).lstat()
        probe = partial_in(folder)
        probe.touch()
        probe.unlink()
        if place.is_dir():
            raise UserError(f"Cannot write {path}: it is a folder.")
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error
    remove_abandoned(folder)


def check_target(path: Path) -> None:
    """Raise `UserError` if `atomic_target` would refuse `path`. Call it before the work starts."""
    place = real_path(path)
    if os.path.lexists(place) and not _is_unmodified(place):
        raise UserError(
            f"{path} exists, and is not overwritten: czsl did not write it, or it has been "
            "modified since. Choose another name, or delete it."
        )
    if os.path.lexists(place) and not os.access(place, os.W_OK):
        raise UserError(f"Cannot write {path}: it is read-only.")
    check_writable(place)


@contextmanager
def atomic_target(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which then becomes the output file `path`.

    Raises:
        UserError: `path` exists, and czsl did not write it or it has been modified since.
    """
    place = real_path(path)
    with atomic(place) as partial:
        yield partial
        check_target(path)  # The user may have edited it during the work.
        receipt = _receipt(place.name, partial)
        with suppress(OSError):
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()


def write_target(path: Path, content: str | bytes) -> None:
    """Write bytes, or text as UTF-8, through `atomic_target`."""
    if isinstance(content, str):
        content = content.encode()
    with atomic_target(path) as partial:
        partial.write_bytes(content)


def _is_unmodified(path: Path) -> bool:
    try:
        return path.is_file() and _receipt(path.name, path).exists()
    except OSError:
        return False


def _receipt(name: str, content: Path) -> Path:
    """Return a file's receipt. It stays valid if the folder moves, but not after a rename."""
    with content.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(os.fsencode(f"/{name}"))
    return cache_folder() / "receipts" / digest.hexdigest()
