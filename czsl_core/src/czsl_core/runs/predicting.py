"""Scoring photos that belong to no dataset."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from czsl_core.data.photos import BadPhoto, as_rgb, find_photos, open_photo
from czsl_core.errors import UserError, listed
from czsl_core.features.pixels import preprocess
from czsl_core.features.prefetch import prefetch
from czsl_core.features.sources import frozen_activations
from czsl_core.model.model import Model
from czsl_core.progress import progress_bar
from czsl_core.runtime import Runtime

Photo = Image.Image | Path | str

_BATCH = 32


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """One predicted pair for a photo."""

    attribute: str
    object: str
    score: float
    """The pair's score, with the bias on unseen pairs added. It is not a probability."""
    seen: bool


@dataclass(frozen=True, kw_only=True)
class Answer:
    """One photo's predictions, best first, or the error that kept it from being read."""

    image: str | None
    """The photo's path, or None for one that was given as an image."""
    predictions: Sequence[Prediction] = ()
    error: str | None = None
    index: int
    """The photo's position in the input, after folders are expanded."""


def listed_photos(sources: Photo | Iterable[Photo]) -> list[Image.Image | Path]:
    sources = [sources] if isinstance(sources, Image.Image | Path | str) else list(sources)
    photos: list[Image.Image | Path] = []
    for each in sources:
        photos += [each] if isinstance(each, Image.Image) else find_photos([each])
    if sources and not photos:
        raise UserError(f"There are no photos in {listed(map(str, sources))}.")
    return photos


def rank(
    model: Model,
    runtime: Runtime,
    photos: Sequence[Image.Image | Path],
    pairs: Tensor,
    bias: float,
    top_k: int,
) -> list[Answer]:
    """Return each photo's `top_k` best of `pairs` [C, 2], in the photos' order."""
    context, extractor, answers = model.eval().context, model.extractor, []
    seen = model.seen_index.cpu()[pairs[:, 0], pairs[:, 1]] >= 0
    offsets = runtime.move(bias * (~seen).float())

    def prediction(score: float, column: int) -> Prediction:
        a, o = pairs[column].tolist()
        attribute, object_ = context.attribute_labels[a], context.object_labels[o]
        return Prediction(attribute=attribute, object=object_, score=score, seen=bool(seen[column]))

    def name(index: int) -> str | None:
        return str(photos[index]) if isinstance(photos[index], Path) else None

    with runtime.working(), torch.no_grad(), progress_bar("Photos", len(photos)) as advance:
        with runtime.autocast():
            candidates = model.candidates(pairs)
        for good, bad in _batches(model, runtime, photos):
            answers += [Answer(image=name(i), error=error, index=i) for i, error in bad.items()]
            if good:
                pixels = torch.from_numpy(np.stack(list(good.values())))
                inputs = frozen_activations(extractor, pixels, extractor.frozen_depth, runtime)
                with runtime.autocast():
                    embeddings = model.embed(inputs)
                best = (model.score(embeddings, candidates) + offsets).topk(min(top_k, len(pairs)))
                rows = zip(good, best.values.tolist(), best.indices.tolist(), strict=True)
                answers += [
                    Answer(image=name(i), predictions=list(map(prediction, *row)), index=i)
                    for i, *row in rows
                ]
            advance(len(good) + len(bad))
    return sorted(answers, key=lambda answer: answer.index)


def _batches(
    model: Model, runtime: Runtime, photos: Sequence[Image.Image | Path]
) -> Iterator[tuple[dict[int, NDArray[np.uint8]], dict[int, str]]]:
    """Yield per batch the readable photos' pixels and the others' errors, both by index."""

    def read(start: int) -> tuple[dict[int, NDArray[np.uint8]], dict[int, str]]:
        good, bad = {}, {}
        for index, photo in enumerate(photos[start : start + _BATCH], start):
            try:
                opened = open_photo(photo) if isinstance(photo, Path) else as_rgb(photo)
                good[index] = preprocess(opened, model.extractor.backbone.preprocessing)
            except BadPhoto as error:
                bad[index] = str(error)
        return good, bad

    # An image that was given twice may not have been loaded yet, and two threads cannot load it.
    workers = runtime.workers if all(isinstance(photo, Path) for photo in photos) else 0
    return prefetch(read, range(0, len(photos), _BATCH), workers)
