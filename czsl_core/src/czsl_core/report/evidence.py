"""What a section may know of a run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from czsl_core.console import progress_bar
from czsl_core.data.dataset import Dataset
from czsl_core.data.photos import BadPhoto, digest_of, open_photo
from czsl_core.errors import UserError, did_you_mean
from czsl_core.evaluation.outcome import Outcome
from czsl_core.features.filling import source_of
from czsl_core.features.pixels import preprocess
from czsl_core.names import plain_name
from czsl_core.parts.base import Part
from czsl_core.parts.records import Embeddings, Features
from czsl_core.registry import registry
from czsl_core.report.plots import printable
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.run import Run

_BATCH = 128
_KEPT_BYTES = 2**30
_FEATURED = 4


class Evidence:
    """A finished run, and the split that the report is about.

    A photo's id is its row in `labels`. What needs the model or the photos raises `UserError`
    where they are gone; the rest is read from the run's folder.
    """

    def __init__(
        self,
        folder: RunFolder,
        dataset: Dataset,
        split: str,
        load: Callable[[], Run],
        objects: Sequence[str] = (),
    ) -> None:
        self._folder, self._dataset, self._load = folder, dataset, load
        self._kept: list[Embeddings] | None = None
        self._unreadable: dict[int, BadPhoto] = {}
        self.split = split
        self.metrics: dict[str, Any] = folder.metrics
        self.history: list[dict[str, Any]] = folder.history
        self.settings: dict[str, Any] = folder.info["settings"]
        """By the keys that `--set` takes."""
        self.attributes = tuple(map(printable, dataset.attributes))
        self.objects = tuple(map(printable, dataset.objects))
        self.labels = torch.from_numpy(dataset.labels)
        """[photos, 2] of all splits."""
        self.ids = torch.from_numpy(dataset.ids(split))
        """[N] the photos of `split`."""
        self.train_ids = torch.from_numpy(dataset.ids("train"))
        self.outcome: Outcome = folder.outcome(split)
        """Of `ids` in the closed world, with the bias chosen on validation data."""
        self.featured_objects = self._featured(objects)
        """The ids of those that the user named, or else of the commonest in `split`."""

    def name(self, pair: Tensor | Sequence[int]) -> str:
        """As in "red handbags"."""
        return f"{self.attributes[int(pair[0])]} {self.objects[int(pair[1])]}"

    def uses(self, part: type[Part]) -> bool:
        """Whether the run has a part of this class or of a subclass. It loads no weights."""
        return any(
            issubclass(entry.load(), part)
            for each in self._folder.info["parts"]
            if each["kind"] == part.kind
            for entry in registry().named(part.kind, f"{each['package']}/{each['name']}")
        )

    @property
    def run(self) -> Run:
        """The trained model, loaded on first use."""
        if isinstance(self._loaded, UserError):
            raise self._loaded
        return self._loaded

    def photos(
        self, ids: Iterable[int] | Tensor, count: int, *, as_input: bool = False
    ) -> dict[int, Image.Image]:
        """The first `count` of these photos that are still there, unchanged.

        `as_input` gives the square that the backbone sees. It is an error if none can be read.
        """
        found, error = {}, None
        for index in map(int, ids):
            try:
                found[index] = self._open(index)
            except BadPhoto as bad:
                error = error or bad
                self._unreadable[index] = bad
            if len(found) == count:
                break
        if error and not found:
            raise error
        if not as_input:
            return found
        wanted = self.run._model.tower.backbone.preprocessing
        return {index: Image.fromarray(preprocess(photo, wanted)) for index, photo in found.items()}

    def features(self, ids: Tensor) -> Features:
        """The backbone's output for a few photos, on the model's device."""
        return next(self._features([ids]))

    def embeddings(self, ids: Tensor | None = None) -> Iterator[Embeddings]:
        """Of these photos, or of all `self.ids`, in batches on the model's device."""
        if ids is None and self._kept is not None:
            yield from self._kept
            return
        batches, kept, size = (self.ids if ids is None else ids).split(_BATCH), [], 0
        with progress_bar("Embedding", len(batches)) as advance:
            for features in self._features(batches):
                with self.run._runtime.autocast():
                    batch = self.run._model.encode(features)
                size += sum(t.nbytes for t in (batch.present() | dict(batch.extras)).values())
                kept += [batch] if size <= _KEPT_BYTES else []
                advance(1)
                yield batch
        if ids is None and size <= _KEPT_BYTES:
            self._kept = kept

    def scores(self, pairs: Tensor) -> Tensor:
        """[N, C] the scores of `ids` for a few pairs [C, 2], without bias, on the CPU."""
        model = self.run._model
        with self.run._runtime.autocast():
            candidates = model.candidates(pairs)
        return torch.cat([model.score(batch, candidates).cpu() for batch in self.embeddings()])

    @cached_property
    def _loaded(self) -> Run | UserError:
        try:
            return self._load()
        except UserError as error:
            return UserError(f"The model cannot be loaded. {error}")

    def _features(self, batches: Sequence[Tensor]) -> Iterator[Features]:
        tower, runtime = self.run._model.tower, self.run._runtime
        ids, name = torch.cat(list(batches)), self.settings["parts.backbone"]
        source = source_of(self._dataset, ids, tower, tower.frozen_depth, runtime, name)
        for inputs in source.batches(batches):
            with runtime.autocast():
                features = tower.features(inputs)
            yield Features(
                pooled=features.pooled.float(),
                maps={depth: cells.float() for depth, cells in features.maps.items()},
                tokens=None if features.tokens is None else features.tokens.float(),
            )

    def _open(self, index: int) -> Image.Image:
        path = self._dataset.path(index)
        if digest_of(path) != self._dataset.digests[index]:
            raise BadPhoto(path, "it has changed since the run")
        return open_photo(path)

    def _featured(self, names: Sequence[str]) -> list[int]:
        ids = {plain_name(name): index for index, name in enumerate(self._dataset.objects)}
        for name in names:
            if plain_name(name) not in ids:
                raise UserError(f"Unknown object '{name}'. {did_you_mean(name, ids)}")
        if names:
            return list(dict.fromkeys(ids[plain_name(name)] for name in names))
        objects, photos = self.outcome.labels[:, 1].unique(return_counts=True)
        return objects[photos.argsort(descending=True, stable=True)][:_FEATURED].tolist()
