"""The `Evidence` class: a report section's view of a run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from czsl_core import (
    BadPhoto,
    Dataset,
    Embeddings,
    Features,
    Outcome,
    Part,
    Run,
    RunFolder,
    UserError,
    list_parts,
    plain_name,
    utils,
)
from czsl_report.plots import printable

_BATCH = 128
_KEPT_BYTES = 2**30
_FEATURED = 4


class Evidence:
    """A finished run, and the split that the report is about.

    A photo's id is its row in `labels`. Members that need the model or the photos raise
    `UserError` if those are gone; the rest are read from the run's folder.
    """

    def __init__(
        self,
        folder: RunFolder,
        dataset: Dataset,
        split: str,
        load: Callable[[], Run],
        objects: Sequence[str] = (),
        column: str | None = None,
    ) -> None:
        self._load = load
        self.folder = folder
        """The run's files."""
        self.dataset = dataset
        """The run's photos and split, with the photos' current paths."""
        self._kept: list[Embeddings] | None = None
        self.unreadable: dict[int, BadPhoto] = {}
        """The error of each photo that a section asked for and that is gone or changed, by id."""
        self.split = split
        """The split that the report is about: "val" or "test"."""
        self.metrics: dict[str, Any] = folder.metrics
        """The run's metrics, by split and then by world."""
        self.history: list[dict[str, Any]] = folder.history
        """Each epoch's losses and validation metrics."""
        self.settings: dict[str, Any] = folder.info["settings"]
        """The run's settings, by the keys that `--set` takes."""
        self.attributes = tuple(map(printable, dataset.attributes))
        """The attributes' names, by id."""
        self.objects = tuple(map(printable, dataset.objects))
        """The objects' names, by id."""
        self.labels = torch.from_numpy(dataset.labels)
        """[photos, 2] the attribute and object ids of the photos of all splits."""
        vocabulary = dataset.vocabulary
        index = vocabulary.columns.index(column) if column else 0
        self.column = vocabulary.columns[index] if len(vocabulary.columns) > 1 else None
        """With several attribute columns, the one that `ids`, `train_ids` and `outcome` are of."""
        self.attribute_ids = torch.from_numpy(vocabulary.attribute_ids(index))
        """[a] the ids of that column's attributes."""
        own = torch.isin(self.labels[:, 0], self.attribute_ids)
        ids = torch.from_numpy(dataset.ids(split))
        self.ids = ids[own[ids]]
        """[N] the ids of the photos of `split`."""
        self.train_ids = (own & torch.from_numpy(dataset.splits == 0)).nonzero()[:, 0]
        """The ids of the training photos."""
        whole = folder.outcome(split)
        rows = {key: getattr(whole, key)[own[ids]] for key in ("pairs", "scores", "seen")}
        self.outcome: Outcome = replace(whole, **rows)
        """The closed-world outcome of `ids`, with the bias chosen on validation data."""
        self.featured_objects = self._featured(objects)
        """The ids of the objects that the user named, or else of the commonest in `split`."""

    def of_column(self, column: str) -> "Evidence":
        """Return the evidence for another attribute column, which shares this one's model."""
        objects = [self.dataset.objects[each] for each in self.featured_objects]
        other = Evidence(self.folder, self.dataset, self.split, self._load, objects, column)
        other.unreadable = self.unreadable
        return other

    def name(self, pair: Tensor | Sequence[int]) -> str:
        """Return the name of `pair` (attribute id, object id), as in "red handbags"."""
        return f"{self.attributes[int(pair[0])]} {self.objects[int(pair[1])]}"

    def uses(self, part: type[Part]) -> bool:
        """Return whether the run has a part of class `part` or a subclass. It loads no weights."""
        return any(
            issubclass(entry.load(), part)
            for each in self.folder.info["parts"]
            if each["kind"] == part.kind
            for entry in list_parts(part.kind, f"{each['package']}/{each['name']}")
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
        """Open the first `count` of the photos `ids` that are still there, unchanged.

        Args:
            ids: Photo ids, in the order in which to try them.
            count: The most photos to return.
            as_input: Resize and crop them as the backbone sees them.

        Returns:
            The RGB photos by id. `BadPhoto` is raised if some were tried and none can be read.
        """
        found, error = {}, None
        for index in map(int, ids):
            try:
                found[index] = self.dataset.open_photo(index)
            except BadPhoto as bad:
                error = error or bad
                self.unreadable[index] = bad
            if len(found) == count:
                break
        if error and not found:
            raise error
        if not as_input:
            return found
        return {index: self.run.preprocess(photo) for index, photo in found.items()}

    def features(self, ids: Tensor) -> Features:
        """Return the backbone's output for a few photos, as one batch on the model's device.

        Args:
            ids: [B] photo ids.
        """
        return next(self.run.cached_features(self.dataset, [ids]))

    def embeddings(self, ids: Tensor | None = None) -> Iterator[Embeddings]:
        """Yield photos' embeddings in batches, on the model's device.

        Args:
            ids: [n] photo ids. Unset, all of `self.ids`.
        """
        if ids is None and self._kept is not None:
            yield from self._kept
            return
        batches, kept, size = (self.ids if ids is None else ids).split(_BATCH), [], 0
        with utils.progress_bar("Embedding", len(batches)) as advance:
            for features in self.run.cached_features(self.dataset, batches):
                batch = self.run.embed(features)
                size += sum(t.nbytes for t in (batch.present() | dict(batch.extras)).values())
                kept += [batch] if size <= _KEPT_BYTES else []
                advance(1)
                yield batch
        if ids is None and size <= _KEPT_BYTES:
            self._kept = kept

    def scores(self, pairs: Tensor) -> Tensor:
        """Score the N photos of `self.ids` against a few pairs.

        Args:
            pairs: [C, 2] attribute and object ids.

        Returns:
            [N, C] scores without the calibration bias, on the CPU.
        """
        candidates = self.run.candidates(pairs)
        return torch.cat([self.run.score(batch, candidates).cpu() for batch in self.embeddings()])

    @cached_property
    def _loaded(self) -> Run | UserError:
        try:
            return self._load()
        except UserError as error:
            return UserError(f"The model cannot be loaded. {error}")

    def _featured(self, names: Sequence[str]) -> list[int]:
        ids, featured = utils.LabelIds(self.dataset.objects), []
        for name in names:
            if (found := ids.find(name)) is None:
                hint = utils.did_you_mean(name, map(plain_name, self.dataset.objects))
                raise UserError(f"Unknown object '{name}'. {hint}")
            featured.append(found)
        if featured:
            return list(dict.fromkeys(featured))
        objects, photos = self.outcome.labels[:, 1].unique(return_counts=True)
        return objects[photos.argsort(descending=True, stable=True)][:_FEATURED].tolist()
