"""From a table's image cells to files: paths, ids, URLs, Label Studio's names, and bytes."""

import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import Image

from czsl_core import UserError, utils
from czsl_data.tables.photo_index import PhotoIndex, Reference, has_photo_suffix

# Each starts only where a run of spaces does, as trying every space would take quadratic time.
_BEFORE_URL = re.compile(r"(?<![\s,;|])[\s,;|]++(?=[a-z][a-z0-9+.-]++://)", re.IGNORECASE)
_SEPARATOR = re.compile(r"((?:(?<!\s)\s+)?[,;|\n]\s*)")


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
        self.root = image_folder or root
        self._index = PhotoIndex(image_folder) if image_folder else None

    def listed(self, cell: str | list[str], table: Path) -> list[str]:
        """Return the photos that a cell lists. A file's own name may hold a separator."""
        if isinstance(cell, list):
            return cell
        if not cell:
            return []
        has_separator = _SEPARATOR.search(cell) or _BEFORE_URL.search(cell)
        if not has_separator or self.has(cell, table):
            return [cell]
        items = [item for text in _BEFORE_URL.split(cell) for item in self._cut(text)]
        return list(dict.fromkeys(filter(None, items)))

    def _cut(self, text: str) -> Iterator[str]:
        """Cut a text at each separator that follows a photo's suffix, or at all between ids."""
        parts = _SEPARATOR.split(text)
        pieces = parts[::2]
        separators = [*parts[1::2], ""]
        has_id = self._index is not None and any(map(self._index.has, pieces))
        are_ids = has_id and not any(map(has_photo_suffix, pieces))
        item: list[str] = []
        for piece, separator in zip(pieces, separators, strict=True):
            item.append(piece)
            if are_ids or has_photo_suffix(piece) or not piece:
                yield "".join(item)
                item = []
            else:
                item.append(separator)
        yield "".join(item)

    def find(self, cells: Iterable[str], table: Path, split: str | None) -> dict[str, str]:
        """Return the path for each of a table's cells. A photo that is not found keeps its text."""
        references = {cell: Reference.of(cell) for cell in cells}
        if self._index:
            return self._index.find(references, split)
        for cell, each in references.items():
            if each.is_url or (each.upload and not _exists(table.parent / each.path)):
                raise UserError(
                    f"{table} names photos by address, as in {cell[:80]}. Nothing is downloaded: "
                    "put them in a folder, and give it with --image-folder."
                )
        if table.parent == self.root and not split:
            return {cell: each.path for cell, each in references.items()}
        # One folder serves the whole table, so a missing photo gets no namesake from another.
        bases = [table.parent.relative_to(self.root), Path(), Path(table.stem), Path(split or "")]

        def count_found(base: Path) -> int:
            return sum(_exists(self.root / base / each.path) for each in references.values())

        base = max(bases, key=count_found)
        return {cell: (base / each.path).as_posix() for cell, each in references.items()}

    def has(self, cell: str, table: Path) -> bool:
        """Return whether a cell's whole text is the path, the name or the id of a file."""
        named = self._index is not None and "/" not in cell and self._index.has(cell)
        return named or _exists(self.root / cell) or _exists(table.parent / cell)


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110  It never raises.
