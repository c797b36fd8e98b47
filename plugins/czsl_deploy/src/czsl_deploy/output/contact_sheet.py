"""The photos that a search found, as one picture."""

import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from czsl_core import Answer, UserError
from czsl_core.utils import atomic_target, check_target, open_photo

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_MAX_PHOTOS = 600
_MAX_COLUMNS = 6
_CELL_WIDTH = 192
_MARGIN = 4
_CAPTION_HEIGHT = 24
_CELL_HEIGHT = _CELL_WIDTH + _CAPTION_HEIGHT


def check_sheet(path: Path, photos: int) -> None:
    """Refuse a path that cannot take a sheet, or too many photos."""
    if path.suffix.lower() not in _FORMATS:
        raise UserError(f"The contact sheet must be a .png or a .jpg, not {path.name}.")
    check_target(path)
    if photos > _MAX_PHOTOS:
        raise UserError(f"A contact sheet holds at most {_MAX_PHOTOS} photos. Lower --top-k.")


def write_sheet(path: Path, answers: Sequence[Answer]) -> None:
    """Save the photos as one grid image, each captioned with its rank and score."""
    columns = min(len(answers), _MAX_COLUMNS)
    rows = math.ceil(len(answers) / columns)
    sheet = Image.new("RGB", (columns * _CELL_WIDTH, rows * _CELL_HEIGHT), "white")
    for index, answer in enumerate(answers):
        row, column = divmod(index, columns)
        sheet.paste(_cell(answer, rank=index + 1), (column * _CELL_WIDTH, row * _CELL_HEIGHT))
    with atomic_target(path) as partial:
        sheet.save(partial, _FORMATS[path.suffix.lower()])


def _cell(answer: Answer, rank: int) -> Image.Image:
    """Return a photo in a white square, with its caption below."""
    cell = Image.new("RGB", (_CELL_WIDTH, _CELL_HEIGHT), "white")
    side = _CELL_WIDTH - 2 * _MARGIN
    photo = ImageOps.pad(open_photo(answer.image or ""), (side, side), color="white")
    cell.paste(photo, (_MARGIN, _MARGIN))
    score = sum(prediction.score for prediction in answer.predictions)
    centre = (_CELL_WIDTH // 2, _CELL_WIDTH + _CAPTION_HEIGHT // 2)
    ImageDraw.Draw(cell).text(centre, f"{rank}.  {score:.3f}", "black", anchor="mm", font_size=14)
    return cell
