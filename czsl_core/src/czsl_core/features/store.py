"""The cache on disk: `features/KEY/TENSOR/CHECKSUM.safetensors`, with a row per photo.

A shard is written once, whole, and named by its content, so that writers never conflict.
"""

import hashlib
import json
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
import xxhash
from numpy.typing import DTypeLike, NDArray
from safetensors.numpy import save
from torch import Tensor

from czsl_core.common.files import cache_folder, write_bytes

logger = logging.getLogger(__name__)

_VERSION = 3
"""The cache's version. Raise it when the same photo and backbone would give other activations."""
_DIGEST_BYTES = 16
_HEADER_LIMIT = 4096


def store_folder(identity: str) -> Path:
    """Return the cache's folder for the text of a cache key."""
    key = hashlib.sha256(f"{_VERSION} {identity}".encode()).hexdigest()[:24]
    return cache_folder() / "features" / key


class FeatureStore:
    """The cached values of one tensor of one backbone, keyed by each photo's digest.

    Each shard also holds the backbone's output for a fixed probe image. A shard is used only if
    that matches the current output, which exposes changes in code and libraries that no key lists.
    Rows are read, not mapped, so a large cache takes no address space and no open files.
    """

    def __init__(self, folder: Path, probe: Tensor, tolerance: float) -> None:
        """Open a store of rows that have `probe`'s shape and type.

        `tolerance` is the relative distance from `probe` that is allowed for rounding.
        """
        self.folder = folder
        self.shape = tuple(probe.shape)
        self._tolerance = tolerance
        self._probe = probe.cpu().contiguous().numpy()
        self.row_bytes = self._probe.nbytes
        self._rows: dict[str, tuple[Path, int]] = {}

    def __contains__(self, digest: str) -> bool:
        return digest in self._rows

    def find(self, digests: Iterable[str]) -> None:
        """Look for these photos on disk. Only the shards that hold one are read and checked."""
        missing = {digest for digest in digests if digest not in self._rows}
        for path in sorted(self.folder.glob("*.safetensors")):
            if not missing:
                break
            with suppress(OSError):  # Cleared meanwhile.
                missing -= self._open(path, missing)

    def add(self, digests: Sequence[str], values: Tensor) -> None:
        """Write one shard with the photos' rows, `values` [N, *shape]."""
        keys = np.frombuffer(bytes.fromhex("".join(digests)), np.uint8).reshape(len(digests), -1)
        shard = save({"digests": keys, "probe": self._probe, "values": values.contiguous().numpy()})
        path = self.folder / f"{xxhash.xxh3_128_hexdigest(shard)}.safetensors"
        write_bytes(path, shard)
        with path.open("rb") as file:
            self._rows |= self._index(path, file)

    def read(self, digests: Sequence[str]) -> Tensor:
        """Return the photos' rows [N, *shape]. Raise `OSError` if a shard is gone."""
        rows = np.empty((len(digests), self.row_bytes), np.uint8)
        by_shard: dict[Path, list[tuple[int, int]]] = {}
        for index, digest in enumerate(digests):
            path, offset = self._rows[digest]
            by_shard.setdefault(path, []).append((offset, index))
        for path, places in by_shard.items():
            with path.open("rb", buffering=0) as file:
                for offset, index in places:
                    file.seek(offset)
                    if file.readinto(rows[index].data) != self.row_bytes:
                        raise OSError(f"{path} has been cut short")
        return torch.from_numpy(rows.view(self._probe.dtype).reshape(len(digests), *self.shape))

    def _open(self, path: Path, missing: set[str]) -> set[str]:
        """Index an intact, matching shard that holds a requested photo, and return its digests."""
        with path.open("rb") as file, suppress(ValueError, LookupError, TypeError):
            rows = self._index(path, file)
            if missing.isdisjoint(rows):
                return set()
            file.seek(0)
            if hashlib.file_digest(file, xxhash.xxh3_128).hexdigest() == path.stem:
                self._rows = rows | self._rows
                return set(rows)
        logger.warning(f"A file in the cache is damaged, so its photos are computed again: {path}")
        path.unlink()
        return set()

    def _index(self, path: Path, file: BinaryIO) -> dict[str, tuple[Path, int]]:
        """Return each photo's file and byte offset, or nothing if the shard's probe differs."""
        length = min(int.from_bytes(file.read(8), "little"), _HEADER_LIMIT)
        header = json.loads(file.read(length))

        def read(name: str, dtype: DTypeLike) -> NDArray[np.generic]:
            start, end = header[name]["data_offsets"]
            file.seek(8 + length + start)
            return np.frombuffer(file.read(end - start), dtype)

        if tuple(header["probe"]["shape"]) != self.shape:
            return {}
        stored = read("probe", self._probe.dtype).astype(float)
        current = self._probe.ravel().astype(float)
        if not np.linalg.norm(stored - current) <= self._tolerance * np.linalg.norm(current):
            return {}
        first = 8 + length + header["values"]["data_offsets"][0]
        return {
            digest.tobytes().hex(): (path, first + row * self.row_bytes)
            for row, digest in enumerate(read("digests", np.uint8).reshape(-1, _DIGEST_BYTES))
        }
