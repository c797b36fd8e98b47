"""The pass over the training photos that a part can ask for."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from czsl_core.parts.records import Embeddings, Features, Needs

_BATCH = 128


class TrainingPhotos:
    """The training photos, as `Part.on_training_photos` receives them.

    They are in the order of `context.train_labels`, and are not augmented. The model is in
    evaluation mode.
    """

    def __init__(self, model: Any, rows: Tensor, source_of: Callable[[Tensor], Any]) -> None:
        self._model = model
        self._rows = rows
        self._source_of = source_of
        self._sources: dict[bytes, Any] = {}
        self._needs = Needs()

    def collect(
        self, keep: Callable[[Features, Embeddings], Tensor], ids: Tensor | None = None
    ) -> Tensor:
        """Run the model over the photos, and return the results of `keep` as one tensor [N, ...].

        Args:
            keep: Maps a batch's features and embeddings to a tensor [B, ...].
            ids: [N] rows of `context.train_labels`, on the CPU. By default, all.
        """
        rows = self._rows if ids is None else self._rows[ids]
        source = self._source(rows)
        runtime = source.runtime
        extractor = self._model.extractor
        batches = rows.split(_BATCH)
        own_places = range(runtime.rank, len(batches), runtime.processes)
        own_inputs = source.batches(batches[place] for place in own_places)
        kept = []
        for place, inputs in zip(own_places, own_inputs, strict=True):
            with runtime.autocast():
                finished = extractor.advance(inputs, extractor.finished)
                embeddings = self._model.embed(finished)
            features = extractor.features(finished.apply(Tensor.float), self._needs)
            kept.append((place, keep(features, embeddings).cpu()))
        in_order = [values for _, values in sorted(runtime.gather(kept))]
        return torch.cat(in_order).to(runtime.device)

    def _source(self, rows: Tensor) -> Any:
        key = rows.numpy().tobytes()
        if key not in self._sources:
            self._sources[key] = self._source_of(rows)
        return self._sources[key]

    @torch.no_grad()
    def _show_to_parts(self) -> None:
        for part in self._model.eval().all_parts():
            self._needs = part.needs()
            part.on_training_photos(self)
