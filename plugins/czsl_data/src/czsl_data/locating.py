"""From a table's image cells to files: paths, ids, URLs, Label Studio's names, and bytes."""

import hashlib
import io
import os
import re
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from PIL import Image

from czsl_core import UserError, utils

_URL = re.compile(r"[a-z][a-z0-9+.-]+://|//\w+\.\w", re.IGNORECASE)
_UPLOAD = re.compile(r"(?:^|/)upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)$")


def unpacked(content: bytes) -> str:
    """Write a photo from inside a table to the cache, under a name made from its content."""
    name = hashlib.sha256(content).hexdigest()[:32]
    try:
        name += f".{(Image.open(io.BytesIO(content)).format or '').lower()}"
    except Exception:  # It is reported with the other photos that cannot be read.
        name += ".bad"
    path = utils.cache_folder() / "unpacked" / name[:2] / name
    if not path.is_file() or path.stat().st_size != len(content):
        utils.write_bytes(path, content)
    return path.as_posix()


class Locator:
    """Finds the photos that tables name. Paths come back relative to `root`, or absolute."""

    def __init__(self, root: Path, image_folder: Path | None) -> None:
        if image_folder and not image_folder.is_dir():
            raise UserError(f"--image-folder: there is no folder {image_folder}.")
        self.root, self._searches = image_folder or root, image_folder is not None
        self._urls: dict[str, str] = {}

    def find(self, cell: str, table: Path, split: str | None) -> str:
        """Return the path for a cell of `table`. A photo that is not found keeps its text."""
        text = cell.replace("\\", "/").removeprefix("./")
        if not (self._searches or split or ":" in text or "?" in text or text.startswith("/")):
            return text
        is_url = bool(_URL.match(text)) and not text.lower().startswith("file:")
        if "?d=" in text:  # Label Studio's local files.
            text, is_url = unquote(text.partition("?d=")[2]), False
        elif _URL.match(text):
            text = unquote(re.sub(r"^[^/]*//[^/]*|[?#].*", "", text))
        if not text:
            return ""
        if self._searches:
            found = self._search(text, split)
            if is_url and found:
                self._refuse_two_urls(cell, found)
            return found or (PurePosixPath(text).name if is_url else text)
        if is_url or (_UPLOAD.search(text) and not os.path.exists(table.parent / text)):  # noqa: PTH110
            raise UserError(
                f"{table} names photos by address, as in {cell[:80]}. Nothing is downloaded: put "
                "them in a folder, and give it with --image-folder."
            )
        if table.parent == self.root and not split:
            return text
        folder = table.parent.relative_to(self.root)
        places = [folder / text, Path(text), Path(table.stem, text), Path(split or "", text)]
        return next((p for p in places if os.path.exists(self.root / p)), places[0]).as_posix()  # noqa: PTH110

    def _search(self, text: str, split: str | None) -> str | None:
        """Return the file with this name or stem whose folders agree best with the cell's."""
        *folders, name = utils.plain_file_name(text).split("/")
        upload = _UPLOAD.search(text)
        names = [name, *([utils.plain_file_name(upload[1])] if upload else [])]
        names += [PurePosixPath(each).stem for each in names] + [name.lstrip("0")]
        found = next((self._index[each] for each in names if each in self._index), [])
        if len(found) < 2:
            return found[0] if found else None

        def agreement(path: str) -> tuple[bool, int, bool]:
            own = utils.plain_file_name(path).split("/")[:-1]
            shared = sum(takewhile(bool, map(eq, own[::-1], folders[::-1])))
            return path == text, shared, bool(split) and split in map(utils.split_named, own)

        second, first = sorted(found, key=agreement)[-2:]
        if agreement(first) == agreement(second):
            raise UserError(
                f"'{text}' could be {self.root / second} or {self.root / first}. Give a narrower "
                "--image-folder, or write the paths in the table."
            )
        return first

    def _refuse_two_urls(self, cell: str, found: str) -> None:
        if urlsplit(other := self._urls.setdefault(found, cell)).path != urlsplit(cell).path:
            raise UserError(
                f"{other} and {cell} both end in the name of {self.root / found}. Keep their "
                "folders under --image-folder, or write the paths in the table."
            )

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        """The folder's photos by name, and by stem, without any zeros before a number."""
        index = defaultdict(list)
        for path in utils.find_photos([self.root]):
            name, stem = (utils.plain_file_name(each) for each in (path.name, path.stem))
            for key in {name, stem, stem.lstrip("0") if stem.isdigit() else stem}:
                index[key].append(path.relative_to(self.root).as_posix())
        return dict(index)
