"""A dataset's photos as activations at a frozen depth, from their files or from the cache."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Self

import numpy as np
import torch
from torch import Tensor

from czsl_core.data.dataset import Dataset
from czsl_core.extensions.photo_transform import PhotoTransform
from czsl_core.features.engines import choose_engine
from czsl_core.features.frozen import FrozenPass, Raw
from czsl_core.features.pixels import preprocess
from czsl_core.features.prefetch import prefetch
from czsl_core.features.store import FeatureStore
from czsl_core.model.extractor import FeatureExtractor
from czsl_core.parts.records import Activations
from czsl_core.runtime.runtime import Runtime


class FeatureSource(ABC):
    """Gives photos' activations in two steps: `read` on any thread, and then `ready`."""

    runtime: Runtime
    workers: int
    """How many threads should call `read`."""

    @abstractmethod
    def read(self, ids: Tensor, epoch: int = 0) -> Raw:
        """Load the dataset's photos `ids` [B] on the CPU. Another thread may call this."""

    @abstractmethod
    def ready(self, raw: Raw) -> Activations:
        """Turn the result of `read` into float32 activations on the device."""

    def batches(self, batches: Iterable[Tensor]) -> Iterator[Activations]:
        """Yield the activations of each batch of photo ids, reading ahead."""
        return map(self.ready, prefetch(self.read, batches, self.workers))


class PhotoSource(FeatureSource):
    """A source that runs the backbone on each photo's pixels at every request."""

    def __init__(
        self,
        dataset: Dataset,
        extractor: FeatureExtractor,
        depth: int,
        runtime: Runtime,
        augment: PhotoTransform | None = None,
    ) -> None:
        self.dataset = dataset
        self.extractor = extractor
        self.depth = depth
        self.augment = augment
        self.runtime = runtime
        self.workers = runtime.workers
        engine = choose_engine(runtime, len(dataset.images))
        self.frozen = FrozenPass(extractor, depth, runtime, engine)
        self.resized: FeatureStore | None = None
        """The cache of resized photos. Without it, each is decoded at every request."""

    def started(self) -> Self:
        """Start any engine. That takes seconds, so it waits until photos are known to need it."""
        self.frozen.start_engine()
        self.workers = self.frozen.workers
        return self

    def pixels(self, ids: Tensor, epoch: int = 0) -> Tensor:
        """Return the resized photos [B, H, W, 3], without the changes that follow the resize."""
        if self.resized is not None:
            with suppress(OSError):  # The cache has been cleared under the run.
                return self.resized.read([self.dataset.digests[index] for index in ids.tolist()])
        pixels = []
        for index in ids.tolist():
            photo = self.dataset.open_photo(index, self.extractor.true_colour)
            if self.augment and self.augment.changes_originals:
                photo = self.augment.on_original(photo, epoch, index)
            pixels.append(preprocess(photo, self.frozen.preprocessing))
        return torch.from_numpy(np.stack(pixels))

    def read(self, ids: Tensor, epoch: int = 0) -> Raw:
        pixels = self.pixels(ids, epoch)
        if not (self.augment and self.augment.changes_batches):
            return self.frozen.begin(pixels)
        changes = self.augment.draw(ids.tolist(), epoch, self.frozen.preprocessing.shape)
        if self.frozen.engine:  # It does its work in `begin`, on the CPU.
            return self.frozen.begin(self.augment.apply(pixels, changes))
        return self.frozen.begin(pixels) | {"changes": self.runtime.pin(changes)}

    def ready(self, raw: Raw) -> Activations:
        if self.augment and "changes" in raw:
            pixels = self.runtime.move(raw["pixels"])
            changes = self.runtime.move(raw["changes"])
            raw = {"pixels": self.augment.apply(pixels, changes)}
        return self.frozen.finish(raw)


class CachedSource(FeatureSource):
    """A source that reads the cache. On CUDA, activations stay on the device if they fit."""

    def __init__(self, files: PhotoSource, stores: Mapping[str, FeatureStore]) -> None:
        self.files = files
        self.stores = stores
        self.digests = files.dataset.digests
        self.depth = files.depth
        self.runtime = files.runtime
        # On a CPU the copy is short, and a thread would only take a core from training.
        self.workers = 0 if self.runtime.device.type == "cpu" else 2
        self._held: Raw = {}
        self._rows = torch.full((len(self.digests),), -1)

    def hold(self, ids: Tensor) -> None:
        """Keep these photos on the device."""
        self._rows[ids] = torch.arange(len(ids))
        self._held = {
            key: torch.empty(len(ids), *store.shape, dtype=torch.half, device=self.runtime.device)
            for key, store in self.stores.items()
        }
        for chunk in ids.split(1024):
            for key, values in self._from_disk(chunk).items():
                self._held[key][self._rows[chunk]] = values.to(self.runtime.device)

    def read(self, ids: Tensor, epoch: int = 0) -> Raw:
        try:
            raw = {"rows": self._rows[ids]} if self._held else self._from_disk(ids)
        except OSError:  # The cache has been cleared under the run.
            return self.files.read(ids)
        return {key: self.runtime.pin(each) for key, each in raw.items()}

    def ready(self, raw: Raw) -> Activations:
        if not self._held:
            return self.files.ready(raw)
        rows = self.runtime.move(raw["rows"])
        return Activations(self.depth, {k: held[rows].float() for k, held in self._held.items()})

    def _from_disk(self, ids: Tensor) -> Raw:
        digests = [self.digests[index] for index in ids.tolist()]
        return {key: store.read(digests) for key, store in self.stores.items()}
