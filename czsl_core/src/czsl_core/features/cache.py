"""A folder of the cache, which holds some named tensors for each photo."""

import logging
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Self

import torch
from rich.filesize import decimal
from torch import Tensor

from czsl_core.common.errors import UserError
from czsl_core.common.files import write_json
from czsl_core.features.frozen import FrozenPass, Raw, frozen_activations
from czsl_core.features.identity import cache_identity, pixel_identity
from czsl_core.features.pixels import drawn_pixels
from czsl_core.features.store import FeatureStore, store_folder

logger = logging.getLogger(__name__)

_SHARD_PHOTOS = 2048
_SHARD_BYTES = 2**27
_SPARE_BYTES = 2**29
"""The disk space that is left free for the run's own files."""


class FeatureCache:
    """Named tensors for each photo, on disk under the photo's digest."""

    def __init__(self, frozen: FrozenPass, identity: str, probe: Mapping[str, Tensor]) -> None:
        """Open the cache of `identity`. `probe` has the current tensors of one fixed image."""
        self.frozen = frozen
        self.folder = store_folder(identity)
        runtime = frozen.runtime
        # TF32 and 16-bit kernels round differently on each card.
        is_exact = runtime.settings.precision == "fp32" and runtime.device.type != "cuda"
        tolerance = 1e-3 if is_exact else 3e-2
        self.stores: dict[str, FeatureStore] = {}
        for key, tensor in probe.items():
            name = f"state{frozen.depth}" if key == "state" else key
            allowed = tolerance if tensor.is_floating_point() else 0.0
            self.stores[key] = FeatureStore(self.folder / name, tensor[0], allowed)
        self.has_failed = False
        """Whether a write has failed. Nothing more is then added."""
        self.row_bytes = sum(store.row_bytes for store in self.stores.values())
        self.shard_photos = min(_SHARD_PHOTOS, _SHARD_BYTES // self.row_bytes)
        """How many photos to collect for each call of `add`."""

    @classmethod
    def of_activations(cls, frozen: FrozenPass) -> Self:
        """Open the cache of the pass's activations, in float16."""
        pixels = drawn_pixels(frozen.preprocessing)
        probe = frozen_activations(frozen.extractor, pixels, frozen.depth, frozen.runtime)
        return cls(frozen, cache_identity(frozen), probe.apply(Tensor.half).tensors)

    @classmethod
    def of_pixels(cls, frozen: FrozenPass) -> Self:
        """Open the cache of resized photos."""
        probe = {"pixels": drawn_pixels(frozen.preprocessing)}
        return cls(frozen, pixel_identity(frozen.extractor), probe)

    @classmethod
    def derived(
        cls, frozen: FrozenPass, key: str, compute: Callable[[Raw], Mapping[str, Tensor]]
    ) -> Self:
        """Open a cache of tensors that are computed from the pass's input.

        Args:
            frozen: The pass through the backbone.
            key: Text that identifies `compute`, as part of the cache's key.
            compute: Maps a batch to named tensors [B, ...].
        """
        probe = compute({"pixels": drawn_pixels(frozen.preprocessing)})
        return cls(frozen, f"{cache_identity(frozen)} {key}", probe)

    def missing(self, digests: Iterable[str]) -> set[str]:
        """Look for photos on disk, and return those that lack a tensor."""
        wanted = set(digests)
        for store in self.stores.values():
            store.find(wanted)
        return {d for d in wanted if any(d not in store for store in self.stores.values())}

    def read(self, digests: Sequence[str]) -> dict[str, Tensor]:
        """Return the photos' tensors [N, ...]. Raise `OSError` if the cache has been cleared."""
        return {key: store.read(digests) for key, store in self.stores.items()}

    def add(self, digests: Sequence[str], batches: Sequence[Mapping[str, Tensor]]) -> None:
        """Store the batches' tensors, with one row for each of `digests`. A failed write warns."""
        for key, store in self.stores.items():
            new = [row for row, digest in enumerate(digests) if digest not in store]
            if not new or self.has_failed:
                continue
            values = torch.cat([each[key] for each in batches]).cpu()
            try:
                store.add([digests[row] for row in new], values[new])
            except (UserError, OSError) as error:
                self.has_failed = True
                reason = getattr(error.__cause__ or error, "strerror", error)
                self.warn_unused(f"cannot write {self.folder} ({reason})")

    def obstacle(self, digests: Collection[str]) -> str | None:
        """Return why these photos cannot be added, or None if they can."""
        needed = 0
        for store in self.stores.values():
            needed += store.row_bytes * sum(digest not in store for digest in digests)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / "used").touch()
            free = shutil.disk_usage(self.folder).free
        except OSError as error:
            return f"cannot write {self.folder} ({error.strerror})"
        if needed > free - _SPARE_BYTES:
            return f"it would take {decimal(needed)}, and {decimal(free)} is free"
        return None

    def describe(self, title: str) -> None:
        """Write what `czsl cache` shows of this folder."""
        height, width = self.frozen.preprocessing.shape
        runtime = self.frozen.runtime
        about = {
            "backbone": title,
            "image_size": width if width == height else f"{width}x{height}",
            "precision": runtime.settings.precision,
            "device": runtime.device.type,
        }
        with suppress(UserError):  # `add` warns of a cache that cannot be written.
            write_json(self.folder / "about.json", about)

    @staticmethod
    def warn_unused(reason: str) -> None:
        """Tell the user why the work continues without the cache."""
        logger.warning(f"Not using the cache: {reason}. CZSL_CACHE can name another folder.")
