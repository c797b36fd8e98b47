"""The forms in which a program may give photos: paths, bytes, PIL images, arrays and tensors."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from czsl_core import Photo, Photos, UserError
from czsl_core.utils import listed
from czsl_data import each_photo

Listed = Image.Image | str | bytes
"""A path is kept as text, of which a million take a fifth of the memory."""

_CHANNELS = (1, 3, 4)


def listed_photos(sources: Photos) -> list[Listed]:
    """Return the single photos, with folders and batches [N, ...] expanded."""
    given: list[Any] = [sources]
    if isinstance(sources, Iterable) and not isinstance(sources, Photo | bytearray | os.PathLike):
        given = list(sources)
    photos = list(expanded(given))
    if given and not photos:
        raise UserError(f"There are no photos in {listed(map(str, given))}.")
    return photos


def expanded(sources: Iterable[Any]) -> Iterator[Listed]:
    """Yield the single photos of each source, taking a source only when it is needed."""
    for each in sources:
        if isinstance(each, Image.Image):
            yield each
        elif isinstance(each, bytes | bytearray):
            yield bytes(each)
        elif isinstance(each, str | os.PathLike):
            yield from map(str, each_photo(Path(each)))
        elif isinstance(each, np.ndarray) and each.dtype.kind in "OU":  # A column of paths.
            yield from expanded(each.ravel().tolist())
        elif isinstance(each, np.ndarray | Tensor):
            yield from (_image(array, isinstance(each, Tensor)) for array in _arrays(each))
        else:
            raise UserError(
                f"A photo cannot be of the type {type(each).__name__}. Give a path, a file's "
                "bytes, a PIL image, an array or a tensor."
            )


def name_of(photo: Listed) -> str | None:
    return photo if isinstance(photo, str) else None


def _arrays(values: NDArray[Any] | Tensor) -> list[NDArray[Any]]:
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        if values.dtype == torch.bfloat16:
            values = values.float()
        values = values.numpy()
    return list(values) if values.ndim == 4 else [values]


def _image(array: NDArray[Any], channels_first: bool) -> Image.Image:
    """Read [H, W], [H, W, C] or [C, H, W]. `channels_first` decides where both would fit."""
    shape = array.shape
    if array.ndim == 2:
        array = array[..., None]
    elif (
        array.ndim == 3 and shape[0] in _CHANNELS and (channels_first or shape[2] not in _CHANNELS)
    ):
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in _CHANNELS or not array.size:
        raise UserError(f"A photo is [H, W], [H, W, 3] or [3, H, W], and this is {list(shape)}.")
    low = array.min()
    high = array.max()
    white = _white(array)
    if not (low >= -0.001 and high <= 1.001 * white):
        raise UserError(
            f"A photo's values run from 0 to 255, or from 0 to 1, and these from {low:.3g} to "
            f"{high:.3g}. Give it before any normalisation."
        )
    pixels = (array.astype(np.float32) * (255 / white)).round().clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _white(array: NDArray[Any]) -> int:
    """Return the value that stands for white in an array."""
    if array.dtype == np.uint16:
        return 65535
    if array.dtype.kind in "fb" and array.max() <= 1.001:
        return 1
    return 255
