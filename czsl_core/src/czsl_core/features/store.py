"""The cache on disk: `features/KEY/TENSOR/SHARD.safetensors`, with a row per photo.

A shard is written once, whole, under a name of its own, so that writers never meet.
"""

import hashlib
import uuid
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from czsl_core.files import cache_folder, write_bytes

_VERSION = 1
"""Raise it when the same photo and backbone would give other activations."""


def store_folder(identity: str) -> Path:
    key = hashlib.sha256(f"{_VERSION} {identity}".encode()).hexdigest()[:24]
    return cache_folder() / "features" / key


class Store:
    """One tensor of one backbone, by the digest of each photo. Shards are mapped, not read."""

    def __init__(self, folder: Path, shape: Sequence[int]) -> None:
        self.folder, self.shape = folder, tuple(shape)
        self._opened: set[Path] = set()
        self._rows: dict[str, tuple[Tensor, int]] = {}
        self.refresh()

    def __contains__(self, digest: str) -> bool:
        return digest in self._rows

    def refresh(self) -> None:
        """Take in the shards that other processes have written."""
        for path in sorted(set(self.folder.glob("*.safetensors")) - self._opened):
            self._open(path)

    def add(self, digests: Sequence[str], values: Tensor) -> None:
        keys = torch.frombuffer(bytearray.fromhex("".join(digests)), dtype=torch.uint8)
        path = self.folder / f"{uuid.uuid4().hex}.safetensors"
        shard = {"digests": keys.reshape(len(digests), -1), "values": values.contiguous()}
        write_bytes(path, save(shard))
        self._open(path)

    def read(self, digests: Sequence[str]) -> Tensor:
        return torch.stack([values[row] for values, row in map(self._rows.__getitem__, digests)])

    def _open(self, path: Path) -> None:
        self._opened.add(path)
        try:
            shard = load_file(path)
            digests, values = shard["digests"].numpy(), shard["values"]
        except (SafetensorError, OSError, KeyError):
            return  # Cut short or cleared meanwhile. Its photos are worked out again.
        if values.shape == (len(digests), *self.shape):
            for row, digest in enumerate(digests):
                self._rows.setdefault(digest.tobytes().hex(), (values, row))
