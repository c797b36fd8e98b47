"""Random augmentation of training photos. A seed fixes each draw, whichever thread makes it."""

import math

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageOps

from czsl_core.settings.schema import Tuning

_ASPECTS = math.log(3 / 4), math.log(4 / 3)


def augments_photos(tuning: Tuning) -> bool:
    changes = tuning.random_perspective, tuning.random_rotation
    return tuning.random_crop or tuning.random_flip or any(changes)


def augment_photo(photo: Image.Image, tuning: Tuning, seed: list[int]) -> Image.Image:
    """Crop, flip, warp and rotate, in that order. What no pixel covers turns black."""
    random = np.random.default_rng(seed)
    if tuning.random_crop:
        photo = _crop(photo, tuning.crop_area, random)
    if tuning.random_flip and random.random() < 0.5:
        photo = ImageOps.mirror(photo)
    if tuning.random_perspective and random.random() < 0.5:
        photo = _warp(photo, tuning.random_perspective, random)
    if degrees := tuning.random_rotation:
        photo = photo.rotate(random.uniform(-degrees, degrees), Image.Resampling.BILINEAR)
    return photo


def _crop(photo: Image.Image, least_area: float | None, random: Generator) -> Image.Image:
    whole = size = np.array(photo.size)
    if least_area is None:
        size = np.ceil(whole * random.uniform(0.7, 1, 2)).astype(int)
    else:
        for _ in range(10):  # A box that does not fit is drawn again.
            area = whole.prod() * random.uniform(least_area, 1)
            aspect = math.exp(random.uniform(*_ASPECTS))
            drawn = np.ceil(np.sqrt([area * aspect, area / aspect])).astype(int)
            if (drawn <= whole).all():
                size = drawn
                break
    corner = random.integers(0, whole - size + 1)
    return photo.crop((*corner.tolist(), *(corner + size).tolist()))


def _warp(photo: Image.Image, distortion: float, random: Generator) -> Image.Image:
    """Move each corner inwards, by up to `distortion` of half the photo's width and height."""
    unit = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    corners = unit * photo.size
    moved = np.abs(unit - random.uniform(0, distortion / 2, (4, 2))) * photo.size
    # Pillow asks where each new pixel comes from: u = (ax + by + c) / (gx + hy + 1), and v alike.
    equations = [
        row
        for (x, y), (u, v) in zip(moved, corners, strict=True)
        for row in ([x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y])
    ]
    matrix = np.linalg.lstsq(np.array(equations), corners.ravel())[0].tolist()
    return photo.transform(
        photo.size, Image.Transform.PERSPECTIVE, matrix, Image.Resampling.BILINEAR
    )
