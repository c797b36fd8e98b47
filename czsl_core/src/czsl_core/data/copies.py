"""Near copies: one photo saved again at another size or quality, or augmented by an export."""

import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from czsl_core.data.bundles import DisjointSets, bundles

_SIDE, _BLOCK, _NEAREST = 12, 256, 32
_TOLERANCE = 0.08
"""The most by which two copies' thumbnails differ, as a share of their own contrast."""
_MOST = 4.0
"""The same in grey levels, as a root mean square."""
_LOSSLESS = (".png", ".bmp", ".tif", ".tiff", ".ppm", ".pnm", ".tga")
_THUMBNAIL = np.dtype([("pixels", "u1", (_SIDE, _SIDE, 3)), ("size", "<u8"), ("exact", "<u4")])
"""`exact` is a checksum of a lossless file's pixels, and otherwise 0."""
_VARIANT = re.compile(r"([^/]+)\.rf\.[0-9a-f]+\.\w+$")
"""Roboflow names each augmented variant NAME.rf.HASH.jpg."""


def thumbnail(photo: Image.Image, suffix: str) -> bytes:
    """Return a photo's `_THUMBNAIL`. `suffix` is its file's."""
    pixels = photo.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR).tobytes()
    exact = suffix.lower() in _LOSSLESS
    return pixels + struct.pack("<3I", *photo.size, zlib.crc32(photo.tobytes()) | 1 if exact else 0)


def copy_groups(thumbnails: Mapping[str, bytes]) -> dict[str, str]:
    """Return a name that near copies share, by path, for the photos that have any."""
    distinct = sorted(set(thumbnails.values()))  # Sorted, so that file names play no part.
    leaders = dict(
        zip(distinct, _leaders(np.frombuffer(b"".join(distinct), _THUMBNAIL)), strict=True)
    )
    alike = [str(leaders[each]) for each in thumbnails.values()]
    groups = bundles(len(alike), [alike, originals(thumbnails)]).tolist()
    sizes = Counter(groups)
    return {image: str(g) for image, g in zip(thumbnails, groups, strict=True) if sizes[g] > 1}


def originals(images: Iterable[str]) -> list[str]:
    """Return the name of the photo that each file is an export's variant of, or ""."""
    return [found[1] if (found := _VARIANT.search(image)) else "" for image in images]


def _leaders(thumbnails: NDArray[Any]) -> list[int]:
    """Return for each thumbnail an index that its copies share."""
    sets = DisjointSets(len(thumbnails))
    # Averaging shrinks a distance, so coarse thumbnails and their means rule most pairs out.
    coarse = (
        thumbnails["pixels"].reshape(-1, 4, _SIDE // 4, 4, _SIDE // 4, 3).mean((2, 4), np.float32)
    )
    coarse = coarse.reshape(-1, 48) - 128
    order = np.argsort(coarse.mean(1), kind="stable")
    coarse = coarse[order]
    means, norms = coarse.mean(1), np.square(coarse).sum(1)
    for start in range(0, len(order), _BLOCK):
        block = slice(start, start + _BLOCK)
        window = slice(start, int(np.searchsorted(means, means[block][-1] + _MOST, "right")))
        squares = norms[block, None] + norms[window] - 2 * coarse[block] @ coarse[window].T
        close = np.triu(squares <= 48 * _MOST**2, 1)
        for row in np.flatnonzero(close.any(1)):
            nearest = np.flatnonzero(close[row])
            if len(nearest) > _NEAREST:  # Among very many alike, the rest are joined through these.
                nearest = nearest[np.argpartition(squares[row, nearest], _NEAREST)[:_NEAREST]]
            photo, others = order[start + row], order[start + nearest]
            for other in others[_alike(thumbnails[photo], thumbnails[others])].tolist():
                sets.join(int(photo), other)
    return [sets.leader(photo) for photo in range(len(thumbnails))]


def _alike(one: Any, many: NDArray[Any]) -> NDArray[np.bool_]:
    # Saving without loss, at the same size, changes no pixel.
    differ = (many["size"] == one["size"]) & (many["exact"] != one["exact"])
    differ &= (many["exact"] > 0) & (one["exact"] > 0)
    first, others = one["pixels"], many["pixels"]
    squares = np.square(others - first.astype(np.float32)).mean((1, 2, 3))
    contrast = np.minimum(first.var((0, 1)).mean(), others.var((1, 2)).mean(1))
    return ~differ & (squares <= _MOST**2) & (squares < _TOLERANCE**2 * contrast)
