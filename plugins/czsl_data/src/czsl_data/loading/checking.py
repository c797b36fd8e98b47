"""Checks that photos exist and decode, with a cache of the good ones between runs."""

import hashlib
import json
import os
import stat
import warnings
from base64 import b64decode, b64encode
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from czsl_core import BadPhoto, UserError
from czsl_core.utils import (
    cache_folder,
    digest_of,
    open_photo,
    plain_file_name,
    progress_bar,
    write_json,
)
from czsl_data.splits.copies import thumbnail

_CHUNK = 64


@dataclass
class PhotoChecks:
    """The result of checking photos. Every path is in `digests` or in `faults`."""

    digests: dict[str, str] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    """The reason why each bad photo cannot be used, by path."""
    respelt: dict[str, str] = field(default_factory=dict)
    """The path on disk, for each photo whose listed path is spelt differently."""
    thumbnails: dict[str, bytes] = field(default_factory=dict)

    def thumbnails_by_digest(self) -> dict[str, bytes]:
        images = [image for image in self.thumbnails if image in self.digests]
        return {self.digests[image]: self.thumbnails[image] for image in images}


def check_photos(root: Path, images: Iterable[str]) -> PhotoChecks:
    """Check that photos decode, skipping those whose size and times match an earlier good check."""
    key = hashlib.sha256(os.fsencode(root)).hexdigest()[:32]
    cache_file = cache_folder() / "photos" / f"{key}-3.json"
    cached = _read_cache(cache_file)  # By path, STAMP:DIGEST:THUMBNAIL.
    checked = PhotoChecks()
    finder = _Finder(root)
    stamps_to_read = {}
    for image in dict.fromkeys(images):
        try:
            on_disk, status = finder.find(image)
        except PermissionError:
            checked.faults[image] = "permission is denied"
            continue
        except (OSError, ValueError):
            checked.faults[image] = BadPhoto.MISSING
            continue
        if on_disk != image:
            checked.respelt[image] = on_disk
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        entry = str(cached.get(image)).split(":")
        if not stat.S_ISREG(status.st_mode):
            checked.faults[image] = "it is not a file"
        elif len(entry) == 3 and entry[0] == stamp:
            checked.digests[image] = entry[1]
            checked.thumbnails[image] = b64decode(entry[2])
        else:
            stamps_to_read[image] = stamp
    if stamps_to_read:
        _read_all(root, list(stamps_to_read), checked)
    new_entries = {
        image: f"{stamp}:{checked.digests[image]}:{b64encode(checked.thumbnails[image]).decode()}"
        for image, stamp in stamps_to_read.items()
        if image in checked.digests
    }
    if new_entries:
        with suppress(UserError):  # A cache that cannot be written costs only time.
            write_json(cache_file, cached | new_entries, indent=None)
    return checked


def _read_cache(cache_file: Path) -> dict[str, str]:
    try:
        return dict(json.loads(cache_file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _read_all(root: Path, images: list[str], checked: PhotoChecks) -> None:
    def read(chunk: list[str]) -> int:
        for image in chunk:
            path = root / checked.respelt.get(image, image)
            try:
                checked.thumbnails[image] = thumbnail(open_photo(path, draft=True), path.suffix)
                checked.digests[image] = digest_of(path)
            except BadPhoto as error:
                checked.faults[image] = error.reason
        return len(chunk)

    chunks = [images[start : start + _CHUNK] for start in range(0, len(images), _CHUNK)]
    # Threads restore the warning filters in any order; this restores them last.
    with warnings.catch_warnings(), progress_bar("Checking photos", len(images)) as advance:
        pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
        try:
            for count in pool.map(read, chunks):
                advance(count)
        finally:
            pool.shutdown(cancel_futures=True)


class _Finder:
    """A finder of files whose paths were written for a more forgiving file system.

    Windows ignores letter case, macOS the composition of accents, and MIT-States' metadata has
    underscores where its archive has spaces. A name that could match two files matches neither.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, image: str) -> tuple[str, os.stat_result]:
        try:
            return image, (self.root / image).stat()
        except FileNotFoundError:
            found = PurePath()
            for part in PurePath(image).parts:
                names = self._listing(self.root / found).get(plain_file_name(part), [])
                found /= names[0] if len(names) == 1 else part
            return found.as_posix(), (self.root / found).stat()

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self.listings:
            names = self.listings[folder] = {}
            with suppress(OSError):
                for entry in folder.iterdir():
                    names.setdefault(plain_file_name(entry.name), []).append(entry.name)
        return self.listings[folder]
