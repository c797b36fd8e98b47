"""From a photo to the pixels that a backbone takes."""

import hashlib

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from czsl_core.parts.backbone import Preprocessing

_LONGEST = 16
"""The largest aspect ratio. A thinner photo is cropped first, or resizing could take gigabytes."""


def preprocess(photo: Image.Image, preprocessing: Preprocessing) -> NDArray[np.uint8]:
    """Resize and crop a photo to [height, width, 3], rounding sizes as torchvision does.

    The pretrained weights were evaluated with that rounding.
    """
    height, width = (int(side / preprocessing.crop_fraction + 1e-6) for side in preprocessing.shape)
    if preprocessing.resize == "crop":
        photo = _centre_crop(photo, *(min(each, _LONGEST * min(photo.size)) for each in photo.size))
        if width * photo.height >= height * photo.width:
            height = int(width * photo.height / photo.width)
        else:
            width = int(height * photo.width / photo.height)
    photo = photo.resize((width, height), Image.Resampling[preprocessing.interpolation.upper()])
    return np.asarray(_centre_crop(photo, *preprocessing.shape[::-1]))


def drawn_pixels(preprocessing: Preprocessing, count: int = 1) -> Tensor:
    """Return fixed images [count, H, W, 3] with patches of colour and fine grain."""
    noise = hashlib.shake_128(b"czsl").digest(count * 96 * 128 * 3)
    images = []
    for index, grain in enumerate(np.frombuffer(noise, np.uint8).reshape(-1, 96, 128, 3)):
        side = (16, 32, 8, 4)[index % 4]
        patches = grain[: 96 // side, : 128 // side].repeat(side, 0).repeat(side, 1)
        image = patches // 4 * 3 + grain // 4 if index % 8 < 4 else patches
        images.append(preprocess(Image.fromarray(image), preprocessing))
    return torch.from_numpy(np.stack(images))


def _centre_crop(photo: Image.Image, width: int, height: int) -> Image.Image:
    if photo.size == (width, height):
        return photo
    left, top = round((photo.width - width) / 2), round((photo.height - height) / 2)
    return photo.crop((left, top, left + width, top + height))
