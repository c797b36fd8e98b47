"""From a photo to the square of pixels that a backbone takes."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from czsl_core.parts.backbone import Preprocessing

_LONGEST = 16
"""Of a thinner strip, only the middle is scaled: the whole could take gigabytes."""


def square(photo: Image.Image, wanted: Preprocessing) -> NDArray[np.uint8]:
    """[size, size, 3], with torchvision's rounding, on which pretrained weights were measured."""
    side = int(wanted.size / wanted.crop_fraction + 1e-6)
    width = height = side
    if wanted.resize == "crop":
        short = min(photo.size)
        photo = _middle(photo, *(min(each, _LONGEST * short) for each in photo.size))
        width, height = (int(side * each / short) for each in photo.size)
    photo = photo.resize((width, height), Image.Resampling[wanted.interpolation.upper()])
    return np.asarray(_middle(photo, wanted.size, wanted.size))


def jittered(photo: Image.Image, crop: bool, flip: bool, seed: list[int]) -> Image.Image:
    """A random box of 70 to 100% of each side, mirrored half of the time."""
    random = np.random.default_rng(seed)
    if crop:
        whole = np.array(photo.size)
        size = np.ceil(whole * random.uniform(0.7, 1, 2)).astype(int)
        corner = random.integers(0, whole - size + 1)
        photo = photo.crop((*corner.tolist(), *(corner + size).tolist()))
    return ImageOps.mirror(photo) if flip and random.random() < 0.5 else photo


def _middle(photo: Image.Image, width: int, height: int) -> Image.Image:
    if photo.size == (width, height):
        return photo
    left, top = round((photo.width - width) / 2), round((photo.height - height) / 2)
    return photo.crop((left, top, left + width, top + height))
