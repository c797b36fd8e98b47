"""The photos that a search found, as one picture."""

import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from czsl_core import Answer, UserError
from czsl_core.utils import atomic_target, check_target, open_photo

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_CELL, _CAPTION, _COLUMNS, _MOST = 192, 24, 6, 600


def check_sheet(path: Path, photos: int) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise UserError(f"The contact sheet must be a .png or a .jpg, not {path.name}.")
    check_target(path)
    if photos > _MOST:
        raise UserError(f"A contact sheet holds at most {_MOST} photos. Lower --top-k.")


def write_sheet(path: Path, answers: Sequence[Answer]) -> None:
    """Save the photos as one grid image, each captioned with its rank and score."""
    columns, height = min(len(answers), _COLUMNS), _CELL + _CAPTION
    sheet = Image.new("RGB", (columns * _CELL, math.ceil(len(answers) / columns) * height), "white")
    for index, answer in enumerate(answers):
        left, top = index % columns * _CELL, index // columns * height
        photo = ImageOps.pad(open_photo(answer.image or ""), (_CELL - 8,) * 2, color="white")
        sheet.paste(photo, (left + 4, top + 4))
        caption = f"{index + 1}.  {sum(each.score for each in answer.predictions):.3f}"
        middle = left + _CELL // 2, top + _CELL + _CAPTION // 2
        ImageDraw.Draw(sheet).text(middle, caption, "black", anchor="mm", font_size=14)
    with atomic_target(path) as partial:
        sheet.save(partial, _FORMATS[path.suffix.lower()])
