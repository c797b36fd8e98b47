"""Finding the photos in folders."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from PIL import Image

from czsl_core import UserError
from czsl_core.utils import photo_formats, real_path

HEIC_SUFFIXES = (".heic", ".heif")
_JUNK = frozenset(
    {
        *("__macosx", "thumbs.db", "desktop.ini", "network trash folder", "temporary items"),
        *("$recycle.bin", "recycler", "system volume information", "dfsrprivate", "lost+found"),
        *("@eadir", "#recycle", "#snapshot", "@sharebin", "@tmp", "@synoresource"),  # Synology
        *("@recycle", "@recently-snapshot", "@__thumb", "@transcode"),  # QNAP
        *("~snapshot", "~snapsht"),  # NetApp
    }
)


def is_junk(name: str) -> bool:
    """Return whether the file or folder `name` is hidden, or a system's or a server's own."""
    return name.startswith((".", "~$")) or name.lower() in _JUNK


def find_photos(paths: Iterable[Path | str]) -> list[Path]:
    """Expand `paths`: keep files, even missing ones, and list each folder's photos, sorted."""
    return [photo for path in paths for photo in each_photo(Path(path))]


def each_photo(path: Path) -> Iterable[Path]:
    """Return a folder's photos as they are found, or else the path itself."""
    if path.is_dir():
        return filter(is_photo, files_under(path))
    return [path]


def is_photo(path: Path) -> bool:
    """Return whether a file has a photo's suffix or, failing that, begins as a photo does."""
    if path.suffix.lower() in _suffixes():
        return True
    try:
        if not path.is_file():
            return False
        # Formats without a signature are left out: they would take some text for a photo.
        signed = [name for name in photo_formats() if Image.OPEN[name][1]]
        Image.open(path, formats=signed).close()
    except Image.DecompressionBombError:
        return True
    except Exception:  # Pillow's readers raise many kinds on other files.
        return False
    return True


@cache
def _suffixes() -> set[str]:
    formats = {*photo_formats(), "MPO"}
    known = {suffix for suffix, name in Image.registered_extensions().items() if name in formats}
    return known | {*HEIC_SUFFIXES}  # Without their decoder they get an error, and are not lost.


def files_under(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the files at any depth, sorted. Hidden files and a system's own are skipped."""
    real = real_path(folder)
    if real in above:  # A link to a folder that is being searched.
        return
    try:
        names = sorted(entry.name for entry in os.scandir(folder))
    except OSError as error:
        raise UserError(f"Cannot list the folder {folder}: {error.strerror}.") from error
    for name in names:
        path = folder / name
        if is_junk(name):
            continue
        if path.is_dir():  # Unlike a DirEntry's, this is false for a link to itself.
            yield from files_under(path, above | {real})
        else:
            yield path
