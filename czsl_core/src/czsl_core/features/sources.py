"""A dataset's photos as activations at a frozen depth, from their files or from the cache."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from czsl_core.data.dataset import Dataset
from czsl_core.data.photos import digest_of, open_photo
from czsl_core.errors import UserError
from czsl_core.features.ahead import ahead
from czsl_core.features.augmentation import augment_photo
from czsl_core.features.pixels import preprocess
from czsl_core.features.store import Store
from czsl_core.model.tower import Tower, as_stored
from czsl_core.parts.records import PIXELS, Activations
from czsl_core.runtime import Runtime
from czsl_core.settings.schema import Tables

Raw = dict[str, Tensor]


class Source(ABC):
    runtime: Runtime
    workers: int
    """How many threads are worth giving to `read`."""

    @abstractmethod
    def read(self, ids: Tensor, epoch: int = 0) -> Raw:
        """The share of the work that another thread can do. `ids` are the dataset's."""

    @abstractmethod
    def ready(self, raw: Raw) -> Activations:
        """The rest: to the device, and in float32."""

    def batches(self, batches: Iterable[Tensor]) -> Iterator[Activations]:
        return map(self.ready, ahead(self.read, batches, self.workers))


class Files(Source):
    """Decodes each photo and runs the backbone on it, each time that it is asked for."""

    def __init__(
        self,
        dataset: Dataset,
        tower: Tower,
        depth: int,
        runtime: Runtime,
        augment: Tables | None = None,
    ) -> None:
        """With `augment`, photos are changed at random as those settings say."""
        self.dataset, self.tower, self.depth, self.augment = dataset, tower, depth, augment
        self.runtime, self.workers = runtime, runtime.workers

    def read(self, ids: Tensor, epoch: int = 0) -> Raw:
        pixels = []
        for index in ids.tolist():
            path = self.dataset.path(index)
            photo = open_photo(path)
            if digest_of(path) != self.dataset.digests[index]:
                raise UserError(f"The photo {path} has changed since the run began.")
            if tables := self.augment:
                photo = augment_photo(photo, tables.tuning, [tables.train.seed, epoch, index])
            pixels.append(preprocess(photo, self.tower.backbone.preprocessing))
        return {"pixels": self.runtime.pin(torch.from_numpy(np.stack(pixels)))}

    def ready(self, raw: Raw) -> Activations:
        return frozen_activations(self.tower, raw["pixels"], self.depth, self.runtime)


@torch.no_grad()
def frozen_activations(tower: Tower, pixels: Tensor, depth: int, runtime: Runtime) -> Activations:
    """Bytes [B, H, W, 3] → activations at `depth`, rounded as the cache would round them."""
    inputs = tower.normalised(runtime.move(pixels))
    if depth == PIXELS:
        return inputs
    with runtime.autocast():
        return tower.advance(inputs, depth).apply(lambda each: as_stored(each).float().contiguous())


class Cached(Source):
    """Reads what `filling.source_of` has stored. On CUDA it is kept on the device where it fits."""

    def __init__(self, files: Files, stores: Mapping[str, Store]) -> None:
        self.files, self.stores = files, stores
        self.digests, self.depth, self.runtime = files.dataset.digests, files.depth, files.runtime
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
        if "pixels" in raw:
            return self.files.ready(raw)
        raw = {key: self.runtime.move(each) for key, each in raw.items()}
        if self._held:
            raw = {key: held[raw["rows"]] for key, held in self._held.items()}
        return Activations(self.depth, {key: each.float() for key, each in raw.items()})

    def _from_disk(self, ids: Tensor) -> Raw:
        digests = [self.digests[index] for index in ids.tolist()]
        return {key: store.read(digests) for key, store in self.stores.items()}
