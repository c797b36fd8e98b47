"""Random augmentation of training photos. A draw depends on the seed, the epoch and the photo."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from czsl_core import PhotoTransform, RunConfig

_ASPECTS = math.log(3 / 4), math.log(4 / 3)
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def photo_transform(config: RunConfig) -> "Augmentation | None":
    """Return the augmentation that a run's settings ask for, if any."""
    augmentation = Augmentation(config.tuning, config.train.seed)
    if augmentation.changes_originals or augmentation.changes_batches:
        return augmentation
    return None


class Augmentation(PhotoTransform):
    """A crop, a flip, a perspective warp and a rotation, in that order.

    The crop is of the original photo. The others follow the resize.
    What no pixel covers turns black.
    """

    def __init__(self, tuning: Any, seed: int) -> None:
        self.tuning = tuning
        self.seed = seed
        self.changes_originals = tuning.random_crop
        self.changes_batches = any(
            (tuning.random_flip, tuning.random_perspective, tuning.random_rotation)
        )

    def apply(self, pixels: Tensor, changes: Tensor) -> Tensor:
        return warp(pixels, changes)

    def on_original(self, photo: Image.Image, epoch: int, index: int) -> Image.Image:
        """Crop a photo, before it is resized.

        Args:
            photo: The original.
            epoch: With `index`, it seeds the crop.
            index: The photo's row in the dataset.
        """
        random = np.random.default_rng([self.seed, epoch, index])
        return _crop(photo, self.tuning.crop_area, random)

    def draw(self, indices: list[int], epoch: int, shape: tuple[int, int]) -> Tensor:
        """Return the changes [B, 11] that `warp` makes.

        Args:
            indices: The B photos' rows in the dataset.
            epoch: With a photo's index, it seeds that photo's changes.
            shape: The height and width of the resized photos.
        """
        draws = [self._draw(np.random.default_rng([self.seed, epoch, i, 1])) for i in indices]
        flips, corners, degrees = map(np.array, zip(*draws, strict=True))
        angles = np.radians(degrees)
        columns = np.cos(angles), np.sin(angles), _perspective(corners, shape[::-1]), flips
        return torch.from_numpy(np.column_stack(columns)).float()

    def _draw(self, random: Generator) -> tuple[bool, NDArray[np.generic], float]:
        """Return whether to flip, where the corners [4, 2] of a unit square go, and the angle."""
        tuning = self.tuning
        corners = _CORNERS
        flip = tuning.random_flip and random.random() < 0.5
        if tuning.random_perspective and random.random() < 0.5:
            corners = np.abs(_CORNERS - random.uniform(0, tuning.random_perspective / 2, (4, 2)))
        return flip, corners, random.uniform(-tuning.random_rotation, tuning.random_rotation)


def warp(pixels: Tensor, changes: Tensor) -> Tensor:
    """Flip, warp and rotate uint8 pixels [B, H, W, 3] on their device, by `Augmentation.draw`.

    As in torchvision's defaults, the warp is bilinear and the rotation takes the nearest pixel. So
    each new pixel is traced back through all three, and read once. No matrix product is used,
    since TF32 would move the coordinates.
    """
    if pixels.is_cpu and len(pixels) > 1:  # One photo's coordinates fit in a core's cache.
        return torch.cat([*map(warp, pixels.split(1), changes.split(1))])
    height, width = pixels.shape[1:3]
    cos, sin, a, b, c, d, e, f, g, h, flip = changes.T[..., None, None]
    x = torch.arange(width, device=pixels.device) + (1 - width) / 2
    y = torch.arange(height, device=pixels.device)[:, None] + (1 - height) / 2
    x, y = cos * x - sin * y + width / 2, sin * x + cos * y + height / 2
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    x = x.floor_().add_(0.5)
    y = y.floor_().add_(0.5)
    depth = g * x + h * y + 1
    x, y = (a * x + b * y + c) / depth, (d * x + e * y + f) / depth
    inside &= (x >= 0) & (x < width) & (y >= 0) & (y < height)
    grid = torch.stack([(x * (2 / width) - 1) * (1 - 2 * flip), y * (2 / height) - 1], 3)
    source = pixels.permute(0, 3, 1, 2).float()
    read = F.grid_sample(source, grid, padding_mode="border", align_corners=False)
    return read.round_().byte().mul_(inside[:, None]).permute(0, 2, 3, 1).contiguous()


def _crop(photo: Image.Image, min_area: float | None, random: Generator) -> Image.Image:
    whole = np.array(photo.size)
    size = whole
    if min_area is None:
        size = np.ceil(whole * random.uniform(0.7, 1, 2)).astype(int)
    else:
        for _ in range(10):  # A box that does not fit is drawn again.
            area = whole.prod() * random.uniform(min_area, 1)
            aspect = math.exp(random.uniform(*_ASPECTS))
            drawn = np.ceil(np.sqrt([area * aspect, area / aspect])).astype(int)
            if (drawn <= whole).all():
                size = drawn
                break
    corner = random.integers(0, whole - size + 1)
    return photo.crop((*corner.tolist(), *(corner + size).tolist()))


def _perspective(corners: NDArray[np.generic], size: tuple[int, ...]) -> NDArray[np.float64]:
    """Return a to h [B, 8] of the warps that take a photo's corners to `corners` [B, 4, 2].

    The new pixel (x, y) comes from u = (ax + by + c) / (gx + hy + 1), and v alike with d, e and f.
    """
    moved = corners * np.array(size, float)
    sources = np.broadcast_to(_CORNERS * np.array(size, float), moved.shape)
    equations = np.zeros((len(moved), 4, 2, 8))
    equations[:, :, 0, :2] = equations[:, :, 1, 3:5] = moved
    equations[:, :, 0, 2] = equations[:, :, 1, 5] = 1
    equations[..., 6:] = -sources[..., None] * moved[:, :, None]
    return np.linalg.solve(equations.reshape(-1, 8, 8), sources.reshape(-1, 8, 1))[..., 0]
