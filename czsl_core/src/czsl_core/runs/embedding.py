"""Embedding photos that belong to no dataset, a batch at a time."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from threading import Lock

import numpy as np
import torch
from PIL import Image

from czsl_core.data.photos import BadPhoto
from czsl_core.features.frozen import FrozenPass, Raw, choose_engine
from czsl_core.features.pixels import preprocess
from czsl_core.features.prefetch import prefetch
from czsl_core.model.model import Model
from czsl_core.parts.records import Embeddings
from czsl_core.runs.photo_inputs import Listed, opened
from czsl_core.runtime import Runtime

Numbered = Sequence[tuple[int, Listed]]
"""A batch of photos, each with its position in the input."""


@dataclass(frozen=True)
class Embedded:
    """A batch of photos, of which the readable ones have been through the model."""

    good: Numbered
    embeddings: Embeddings | None
    bad: Sequence[tuple[int, Listed, str]] = ()
    """The others, each with its error."""


class PhotoEmbedder:
    def __init__(self, model: Model, runtime: Runtime) -> None:
        self.model, self.runtime = model, runtime
        self.batch_size = 32 if runtime.device.type == "cpu" else 128
        self._loading = Lock()

    def frozen(self, photos: int) -> FrozenPass:
        """Return the pass that suits this many photos."""
        engine, extractor = choose_engine(self.runtime, photos), self.model.extractor
        return FrozenPass(extractor, extractor.frozen_depth, self.runtime, engine)

    def batched(self, photos: Iterable[tuple[int, Listed]]) -> Iterator[Numbered]:
        photos = iter(photos)
        return iter(lambda: list(itertools.islice(photos, self.batch_size)), [])

    def embedded(self, batches: Iterable[Numbered], frozen: FrozenPass) -> Iterator[Embedded]:
        """Yield each batch, while threads read the next ones."""
        frozen.start_engine()

        def read(batch: Numbered) -> tuple[Embedded, Raw]:
            good, bad, pixels = [], [], []
            for index, photo in batch:
                try:
                    pixels.append(preprocess(self._opened(photo), frozen.preprocessing))
                    good.append((index, photo))
                except BadPhoto as error:
                    bad.append((index, photo, str(error)))
            raw = frozen.begin(torch.from_numpy(np.stack(pixels))) if good else {}
            return Embedded(good, None, bad), raw

        for batch, raw in prefetch(read, batches, frozen.workers):
            yield Embedded(batch.good, self.embed(frozen, raw) if raw else None, batch.bad)

    @torch.no_grad()
    def embed(self, frozen: FrozenPass, raw: Raw) -> Embeddings:
        inputs = frozen.finish(raw)
        with self.runtime.autocast():
            return self.model.eval().embed_with_pooled(inputs)

    def _opened(self, photo: Listed) -> Image.Image:
        # An image that was given twice may not be loaded yet, and two threads cannot load it.
        with self._loading if isinstance(photo, Image.Image) else nullcontext():
            return opened(photo, self.model.extractor.true_colour)
