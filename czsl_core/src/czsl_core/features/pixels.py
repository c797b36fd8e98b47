"""Image preprocessing."""

import hashlib

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from czsl_core.data.rendering import fitted
from czsl_core.parts.backbone import Preprocessing


def preprocess(photo: Image.Image, preprocessing: Preprocessing) -> NDArray[np.uint8]:
    """Resize and crop a photo to [height, width, 3]."""
    height, width = preprocessing.shape
    resized = fitted(
        photo,
        (width, height),
        preprocessing.resize,
        preprocessing.crop_fraction,
        preprocessing.interpolation,
    )
    return np.asarray(resized)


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
