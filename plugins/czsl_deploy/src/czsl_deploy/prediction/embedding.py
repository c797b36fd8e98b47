"""Embedding photos that belong to no dataset, a batch at a time."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from threading import Lock

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from czsl_core import BadPhoto, Embeddings, FrozenPass, Job
from czsl_core.utils import as_rgb, decode_photo, prefetch
from czsl_deploy.prediction.photo_inputs import Listed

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
    def __init__(self, job: Job) -> None:
        self.model = job.model
        self.runtime = job.runtime
        self.frozen = job.frozen_pass
        self.batch_size = 32 if job.runtime.device.type == "cpu" else 128
        self._loading = Lock()

    def batched(self, photos: Iterable[tuple[int, Listed]]) -> Iterator[Numbered]:
        photos = iter(photos)
        return iter(lambda: list(itertools.islice(photos, self.batch_size)), [])

    def embedded(self, batches: Iterable[Numbered], frozen: FrozenPass) -> Iterator[Embedded]:
        """Yield each batch, while threads read the next ones."""
        frozen.start_engine()

        def read(batch: Numbered) -> tuple[Embedded, dict[str, Tensor]]:
            good = []
            bad = []
            pixels = []
            for index, photo in batch:
                try:
                    pixels.append(frozen.resized(self._opened(photo)))
                    good.append((index, photo))
                except BadPhoto as error:
                    bad.append((index, photo, str(error)))
            raw = frozen.begin(torch.from_numpy(np.stack(pixels))) if good else {}
            return Embedded(good, None, bad), raw

        for batch, raw in prefetch(read, batches, frozen.workers):
            if batch.good:
                batch = replace(batch, embeddings=self.embed(frozen, raw))
            yield batch

    @torch.no_grad()
    def embed(self, frozen: FrozenPass, raw: dict[str, Tensor]) -> Embeddings:
        inputs = frozen.finish(raw)
        with self.runtime.autocast():
            return self.model.eval().embed_with_pooled(inputs)

    def _opened(self, photo: Listed) -> Image.Image:
        true_colour = self.model.extractor.true_colour
        if not isinstance(photo, Image.Image):
            return decode_photo(photo, False, true_colour)
        # An image that was given twice may not be loaded yet, and two threads cannot load it.
        with self._loading:
            return as_rgb(photo, true_colour)
