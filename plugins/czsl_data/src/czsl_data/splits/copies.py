"""Near copies: one photo saved again at another size or quality, or mirrored."""

import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from czsl_data.splits.components import component_roots

_SIDE = 12
_COARSE_SIDE = 4
_COARSE_VALUES = 3 * _COARSE_SIDE**2
_BLOCK = 256
"""The number of photos that are compared with the others at once."""
_MAX_CANDIDATES = 32
"""A photo is compared in full with this many. Further copies are linked through those."""
_MAX_RELATIVE_DISTANCE = 0.08
"""The most by which two copies' thumbnails differ, as a share of their own contrast."""
_MAX_DISTANCE = 4.0
"""The same in grey levels, as a root mean square."""
_LOSSLESS = (".png", ".bmp", ".tif", ".tiff", ".ppm", ".pnm", ".tga")
_THUMBNAIL = np.dtype([("pixels", "u1", (_SIDE, _SIDE, 3)), ("size", "<u8"), ("exact", "<u4", 2)])
"""`exact` has checksums of a lossless file's pixels and of their mirror image, and otherwise 0."""


def thumbnail(photo: Image.Image, suffix: str) -> bytes:
    """Return a photo's `_THUMBNAIL`. `suffix` is its file's."""
    pixels = photo.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR).tobytes()
    checksums = [0, 0]
    if suffix.lower() in _LOSSLESS:
        checksums = [zlib.crc32(each.tobytes()) | 1 for each in (photo, ImageOps.mirror(photo))]
    return pixels + struct.pack("<4I", *photo.size, *checksums)


def near_copies(thumbnails: Mapping[str, bytes]) -> dict[str, int]:
    """Return for each photo a number that its near copies and its mirror images share."""
    distinct = sorted(set(thumbnails.values()))  # Sorted, so that file names play no part.
    links = list(_copy_links(np.frombuffer(b"".join(distinct), _THUMBNAIL)))
    roots = component_roots(len(distinct), links).tolist()
    root_of = dict(zip(distinct, roots, strict=True))
    return {photo: root_of[each] for photo, each in thumbnails.items()}


def look_alike(first: bytes, second: bytes) -> bool:
    """Return whether two thumbnails are within twice the distance of near copies."""
    one, other = np.frombuffer(first + second, _THUMBNAIL)
    squared = np.square(one["pixels"] - other["pixels"].astype(np.float32)).mean()
    return bool(squared <= (2 * _MAX_DISTANCE) ** 2 and not _differ_exactly(one, other))


def _copy_links(thumbnails: NDArray[Any]) -> Iterator[tuple[int, int]]:
    """Yield the indices of pairs of thumbnails that are copies, as they are or mirrored."""
    # Averaging shrinks a distance, so coarse thumbnails and their means rule most pairs out.
    order = np.argsort(_coarse(thumbnails).mean(1), kind="stable")
    ordered = thumbnails[order]
    coarse = _coarse(ordered)
    for view in (ordered, _mirrored(ordered)):
        for photo, others in _candidates(_coarse(view), coarse):
            for other in others[_are_copies(view[photo], ordered[others])]:
                yield order[photo], order[other]


def _coarse(thumbnails: NDArray[Any]) -> NDArray[np.float32]:
    """Return the mean colours [N, 48] of a 4 × 4 grid, centred on zero."""
    cell = _SIDE // _COARSE_SIDE
    cells = thumbnails["pixels"].reshape(-1, _COARSE_SIDE, cell, _COARSE_SIDE, cell, 3)
    return cells.mean((2, 4), np.float32).reshape(-1, _COARSE_VALUES) - 128


def _mirrored(thumbnails: NDArray[Any]) -> NDArray[Any]:
    mirrored = thumbnails.copy()
    mirrored["pixels"] = thumbnails["pixels"][:, :, ::-1]
    mirrored["exact"] = thumbnails["exact"][:, ::-1]
    return mirrored


def _candidates(
    queries: NDArray[np.float32], coarse: NDArray[np.float32]
) -> Iterator[tuple[int, NDArray[np.int64]]]:
    """Yield each query's index with those of the later `coarse` thumbnails that are close to it.

    Both are [N, 48], sorted by their means. The queries are the same thumbnails, or their mirrors.
    """
    means = coarse.mean(1)
    norms = np.square(coarse).sum(1)
    for start in range(0, len(coarse), _BLOCK):
        block = slice(start, start + _BLOCK)
        end = np.searchsorted(means, means[block][-1] + _MAX_DISTANCE, "right")
        window = slice(start, int(end))
        squared = norms[block, None] + norms[window] - 2 * queries[block] @ coarse[window].T
        is_close = np.triu(squared <= _COARSE_VALUES * _MAX_DISTANCE**2, 1)
        for row in np.flatnonzero(is_close.any(1)).tolist():
            close = np.flatnonzero(is_close[row])
            if len(close) > _MAX_CANDIDATES:
                nearest = np.argpartition(squared[row, close], _MAX_CANDIDATES)
                close = close[nearest[:_MAX_CANDIDATES]]
            yield start + row, start + close


def _are_copies(one: Any, many: NDArray[Any]) -> NDArray[np.bool_]:
    pixels = one["pixels"]
    others = many["pixels"]
    squared = np.square(others - pixels.astype(np.float32)).mean((1, 2, 3))
    contrast = np.minimum(pixels.var((0, 1)).mean(), others.var((1, 2)).mean(1))
    is_near = (squared <= _MAX_DISTANCE**2) & (squared < _MAX_RELATIVE_DISTANCE**2 * contrast)
    return is_near & ~_differ_exactly(one, many)


def _differ_exactly(one: Any, many: Any) -> NDArray[np.bool_]:
    """Saving without loss, at the same size, changes no pixel."""
    checksum = one["exact"][0]
    others = many["exact"][..., 0]
    return (many["size"] == one["size"]) & (others != checksum) & (others > 0) & (checksum > 0)
