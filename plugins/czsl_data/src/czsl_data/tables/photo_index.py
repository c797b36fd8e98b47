"""Finding the photo that a cell means under --image-folder, by its name and its folders."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from czsl_core import UserError, utils
from czsl_data.finding import find_photos
from czsl_data.formats.folder_names import split_named

Folders = tuple[str, ...]
NameKey = tuple[str, str]
"""A way to spell a file's name, and the name in that spelling."""

_MOST_FOLDERS = 100
_URL = re.compile(r"[a-z][a-z0-9+.-]+://|//\w+\.\w", re.IGNORECASE)
_UPLOAD = re.compile(r"(?:^|/)upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)$")
_SUFFIX = re.compile(
    r"\.(?:jpe?g|jfif|png|webp|avif|hei[cf]|tiff?|bmp|gif)(?=$|[?#])", re.IGNORECASE
)


def has_photo_suffix(text: str) -> bool:
    return bool(_SUFFIX.search(text))


def count_photo_suffixes(text: str) -> int:
    """Return how many photos a cell seems to list."""
    return sum(map(has_photo_suffix, re.split(r"[\s,;|']+", text)))


@dataclass(frozen=True, slots=True)
class Reference:
    """What a cell says of its photo."""

    path: str
    is_url: bool = False
    is_foreign: bool = False
    """Whether its folders are those of another machine, which may mean nothing here."""
    upload: str = ""
    """The name under which Label Studio stored an uploaded file, without its hash."""

    @classmethod
    def of(cls, cell: str) -> "Reference":
        text = cell.replace("\\", "/").removeprefix("./")
        if not (":" in text or "?" in text or text.startswith("/") or "upload/" in text):
            return cls(text)
        is_url = bool(_URL.match(text)) and not text.lower().startswith("file:")
        if "?d=" in text:  # Label Studio's local files.
            text = unquote(text.partition("?d=")[2])
            is_url = False
        elif _URL.match(text):
            text = unquote(re.sub(r"^[^/]*//[^/]*|[?#].*", "", text))
        upload = _UPLOAD.search(text)
        return cls(text, is_url, is_foreign=True, upload=unquote(upload[1]) if upload else "")

    def split(self) -> tuple[Folders, str]:
        """Return the path's folders and the file's name, as `plain_file_name` spells them."""
        *folders, name = utils.plain_file_name(self.path).split("/")
        if self.upload:
            return (), name
        return tuple(each for each in folders[-_MOST_FOLDERS:] if each not in ("", ".", "..")), name

    def keys(self) -> Iterator[NameKey]:
        """Yield the spellings to look the name up by, from the strictest."""
        name = self.split()[1]
        stem = _SUFFIX.sub("", name)
        yield "name", name
        yield "stem", stem
        if self.upload:
            yield "upload", _as_uploaded(_SUFFIX.sub("", self.upload))
        elif stem == name:
            yield "id", _as_id(name)


@dataclass(frozen=True)
class _Match:
    files: list[str]
    rank: tuple[int, int]
    """How strictly the name fits, and how many of the last folders agree."""
    fits: bool
    """Whether the cell's path ends with the file's, or the file's with the cell's."""


class PhotoIndex:
    def __init__(self, root: Path) -> None:
        self.root = root

    def has(self, name: str) -> bool:
        return any((key, (), False) in self._files for key in Reference(name).keys())  # noqa: SIM118

    def find(self, references: Mapping[str, Reference], split: str | None) -> dict[str, str]:
        """Return the path for each cell. A namesake in another folder is not taken for a photo."""
        paths, matches = {}, {}
        for cell, reference in references.items():
            paths[cell] = reference.path
            if reference.is_url:
                paths[cell] = reference.path.lstrip("/")
            elif os.path.isabs(reference.path) and os.path.isfile(reference.path):  # noqa: PTH113, PTH117
                continue
            match = self._match(reference)
            if match:
                matches[cell] = match
        # Where the table's folders are found here, they tell photos apart.
        above = {
            references[cell].split()[0][: -match.rank[1]]
            for cell, match in matches.items()
            if match.fits and match.rank[1]
        }
        claims = defaultdict(list)
        for cell, match in matches.items():
            folders = references[cell].split()[0]
            if not match.fits and (above or not references[cell].is_foreign):
                continue
            if above and folders and not match.rank[1] and folders not in above:
                continue
            claims[self._only(match.files, references[cell], split)].append(cell)
        for file, cells in claims.items():
            best = max(cells, key=lambda cell: matches[cell].rank)
            for cell in cells:
                if _same_photo(references[cell], references[best]):
                    paths[cell] = file
                elif matches[cell].rank == matches[best].rank:
                    raise UserError(
                        f"{best} and {cell} both end in the name of {self.root / file}. Keep their "
                        "folders under --image-folder, or write the paths in the table."
                    )
        return paths

    def _match(self, reference: Reference) -> _Match | None:
        """Return the files whose name fits most strictly, and then those in the most folders."""
        folders, _ = reference.split()
        fallback = None
        for tier, key in enumerate(reference.keys()):
            for count in range(len(folders), -1, -1):
                last = folders[len(folders) - count :]
                rank = -tier, count
                in_just_those = self._files.get((key, last, True), [])
                ending_in_those = self._files.get((key, last, False), [])
                # Where folders agree with another file, one in no folder is only a namesake.
                is_namesake = count == 0 and fallback is not None and fallback.rank[1] > 0
                # A bare id does not say that its photo lies in no folder.
                is_bare_id = not folders and tier > 0
                if in_just_those and not is_namesake and not is_bare_id:
                    return _Match(in_just_those, rank, fits=True)
                if ending_in_those and count == len(folders):
                    return _Match(ending_in_those, rank, fits=True)
                if ending_in_those and fallback is None:
                    fallback = _Match(ending_in_those, rank, fits=False)
        return fallback

    def _only(self, files: list[str], reference: Reference, split: str | None) -> str:
        if len(files) > 1:
            named = [f for f in files if split and split in map(split_named, f.split("/"))]
            files = [file for file in files if file == reference.path] or named or files
        if len(files) > 1:
            raise UserError(
                f"'{reference.path}' could be {self.root / files[0]} or {self.root / files[1]}. "
                "Give a narrower --image-folder, or write the paths in the table."
            )
        return files[0]

    @cached_property
    def _files(self) -> dict[tuple[NameKey, Folders, bool], list[str]]:
        """The photos by a name, their last folders, and whether those are all their folders."""
        index = defaultdict(list)
        for path in find_photos([self.root]):
            file = path.relative_to(self.root).as_posix()
            folders, name = Reference(file).split()
            stem = utils.plain_file_name(path.stem)
            keys = (
                ("name", name),
                ("stem", stem),
                ("upload", _as_uploaded(stem)),
                ("id", _as_id(stem)),
            )
            for key in keys:
                index[key, folders, True].append(file)
                for start in range(len(folders) + 1):
                    index[key, folders[start:], False].append(file)
        return dict(index)


def _as_uploaded(stem: str) -> str:
    """Return a name as Django stores it, which keeps only letters, digits, `-`, `_` and `.`."""
    return re.sub(r"[^-\w. ]", "", utils.plain_file_name(stem))


def _as_id(stem: str) -> str:
    """Return an id without its leading zeros, and with one kind of punctuation."""
    stem = re.sub(r"^(\d+)\.0$", r"\1", stem)  # As pandas writes a column with gaps.
    return stem.lstrip("0") if stem.isdigit() else re.sub(r"[-. ]", ".", stem)


def _same_photo(first: Reference, second: Reference) -> bool:
    """Return whether two cells may be spellings of one path."""
    folders, name = first.split()
    other_folders, other = second.split()
    names_fit = name == other or name == _SUFFIX.sub("", other) or other == _SUFFIX.sub("", name)
    from_the_end = zip(reversed(folders), reversed(other_folders), strict=False)
    return names_fit and all(a == b for a, b in from_the_end)
