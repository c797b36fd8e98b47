"""Boxes in a photo, each of which becomes a photo of its own in the cache."""

import io
import math
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from PIL import Image

from czsl_core import BadPhoto, UserError, utils

Box = tuple[int, int, int, int]
"""The left, top, right and bottom edges, in pixels."""

_FIELDS = (("x", "left"), ("y", "top"), ("width", "w"), ("height", "h"))


def box_of(cell: Any, where: str) -> Box | None:
    """Read x, y, width and height from a list, a record or a text. None if the cell is empty."""
    if isinstance(cell, dict):
        cell = [next((cell[key] for key in keys if key in cell), "?") for keys in _FIELDS]
    items = cell if isinstance(cell, list | tuple) else [cell]
    texts = re.findall(r"[^\s,;()]+", " ".join(str(each) for each in items if each is not None))
    if not texts:
        return None
    try:
        x, y, width, height = map(float, texts)
        box = math.floor(x), math.floor(y), math.ceil(x + width), math.ceil(y + height)
    except (ValueError, OverflowError) as error:
        raise UserError(
            f"{where}: a box is four numbers, x, y, width and height, not {str(cell)[:60]}."
        ) from error
    if max(x, y, width, height) <= 1 and any(0 < side < 1 for side in (width, height)):
        raise UserError(f"{where}: a box is in pixels, and {cell} seems to be in shares of a side.")
    return box


def crops(photo: Path, boxes: Sequence[Box]) -> tuple[str, list[str]]:
    """Return a photo's digest, and the file of each box, or "" for one that covers no pixel.

    A photo that cannot be read stands for all its boxes, and is reported with the other bad ones.
    """
    open_once = lru_cache(1)(utils.open_photo)
    files = []
    try:
        digest = utils.digest_of(photo)
        for box in boxes:
            name = "_".join(map(str, (digest, *box)))
            file = utils.cache_folder() / "unpacked" / digest[:2] / f"{name}.png"
            if not file.is_file():
                _save_crop(open_once(photo), box, file)
            files.append(file.as_posix() if file.is_file() else "")
    except BadPhoto:
        return "", [photo.as_posix()] * len(boxes)
    return digest, files


def _save_crop(image: Image.Image, box: Box, file: Path) -> None:
    """Write the part of a box that lies inside the photo, if any does."""
    left, top = max(box[0], 0), max(box[1], 0)
    right, bottom = min(box[2], image.width), min(box[3], image.height)
    if left < right and top < bottom:
        content = io.BytesIO()
        image.crop((left, top, right, bottom)).save(content, "PNG", compress_level=1)
        utils.write_bytes(file, content.getvalue())
