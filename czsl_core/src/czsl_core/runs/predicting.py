"""Scoring photos that belong to no dataset."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from czsl_core.data.photos import BadPhoto
from czsl_core.data.vocabulary import in_column
from czsl_core.features.pixels import preprocess
from czsl_core.features.prefetch import prefetch
from czsl_core.features.sources import frozen_activations
from czsl_core.model.model import Model
from czsl_core.progress import progress_bar
from czsl_core.runs.photo_inputs import Listed, opened
from czsl_core.runtime import Runtime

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
class LabelProbability:
    """A photo's likeliest label of one kind."""

    name: str
    probability: float


@dataclass(frozen=True, kw_only=True)
class Answer:
    """One photo's predictions, best first, or the error that kept it from being read."""

    image: str | None
    """The photo's path, or None for one that was given in another form."""
    predictions: Sequence[Prediction] = ()
    error: str | None = None
    index: int
    """The photo's position in the input, after folders are expanded."""
    attributes: Mapping[str, LabelProbability] = field(default_factory=dict)
    """For a run with several attribute columns, the likeliest attribute of each."""


@dataclass(frozen=True)
class Column:
    """The candidates that exclude each other. A run with one attribute column has one, unnamed."""

    name: str
    members: Tensor
    """[c] their places among all candidates."""
    bias: float
    temperature: float | None = None


def rank(
    model: Model,
    runtime: Runtime,
    photos: Sequence[Listed],
    pairs: Tensor,
    columns: Sequence[Column],
    top_k: int,
    wanted: Tensor | None = None,
) -> list[Answer]:
    """Return each photo's `top_k` best pairs of the first column, in the photos' order.

    With `wanted`, which are places in `pairs` [C, 2], return those pairs instead. Where columns
    have temperatures, their scores are then log-probabilities, which can be added.
    """
    context, answers = model.eval().context, []
    seen = model.seen_index.cpu()[pairs[:, 0], pairs[:, 1]] >= 0
    offsets, first = torch.zeros(len(pairs)), runtime.move(columns[0].members)
    for column in columns:
        offsets[column.members] = column.bias
    offsets = runtime.move(offsets * ~seen)

    def prediction(score: float, place: int) -> Prediction:
        a, o = pairs[place].tolist()
        attribute, object_ = context.attribute_labels[a], context.object_labels[o]
        return Prediction(attribute=attribute, object=object_, score=score, seen=bool(seen[place]))

    def name(index: int) -> str | None:
        return str(photos[index]) if isinstance(photos[index], Path) else None

    for good, bad, scores in _scored(model, runtime, photos, pairs):
        answers += [Answer(image=name(i), error=error, index=i) for i, error in bad.items()]
        if scores is None:
            continue
        scores = scores + offsets
        values, places = (scores[:, first] if columns[1:] else scores).topk(min(top_k, len(first)))
        places, attributes = first[places], {}
        for column in columns:
            if column.temperature is None:
                continue
            logits = scores[:, members := runtime.move(column.members)] / column.temperature
            scores[:, members] = logits.log_softmax(1)
            attributes[column.name] = _likeliest(model, logits, pairs[column.members, 0], column)
        if wanted is not None:
            values, places = scores.cpu()[:, wanted], wanted.expand(len(good), -1)
        answers += [
            Answer(
                image=name(index),
                predictions=list(map(prediction, values[row].tolist(), places[row].tolist())),
                index=index,
                attributes={column: each[row] for column, each in attributes.items()},
            )
            for row, index in enumerate(good)
        ]
    return sorted(answers, key=lambda answer: answer.index)


def _likeliest(model: Model, logits: Tensor, ids: Tensor, column: Column) -> list[LabelProbability]:
    """Sum the pairs' probabilities by their attribute `ids` [c], and return each photo's best."""
    names, suffix = model.context.attribute_labels, in_column("", column.name)
    totals = torch.zeros(len(logits), len(names)).index_add_(1, ids, logits.softmax(1).cpu())
    return [
        LabelProbability(name=names[best].removesuffix(suffix), probability=min(probability, 1.0))
        for probability, best in zip(*(each.tolist() for each in totals.max(1)), strict=True)
    ]


def _scored(
    model: Model, runtime: Runtime, photos: Sequence[Listed], pairs: Tensor
) -> Iterator[tuple[list[int], dict[int, str], Tensor | None]]:
    """Yield per batch the readable photos' indices, the others' errors, and the scores [B, C]."""
    extractor = model.extractor

    def read(start: int) -> tuple[dict[int, NDArray[np.uint8]], dict[int, str]]:
        good, bad = {}, {}
        for index, photo in enumerate(photos[start : start + _BATCH], start):
            try:
                image = opened(photo, extractor.true_colour)
                good[index] = preprocess(image, extractor.backbone.preprocessing)
            except BadPhoto as error:
                bad[index] = str(error)
        return good, bad

    # An image that was given twice may not have been loaded yet, and two threads cannot load it.
    workers = 0 if any(isinstance(photo, Image.Image) for photo in photos) else runtime.workers
    with runtime.autocast():
        candidates = model.candidates(pairs)
    with progress_bar("Photos", len(photos)) as advance:
        for good, bad in prefetch(read, range(0, len(photos), _BATCH), workers):
            scores = None
            if good:
                pixels = torch.from_numpy(np.stack(list(good.values())))
                inputs = frozen_activations(extractor, pixels, extractor.frozen_depth, runtime)
                with runtime.autocast():
                    embeddings = model.embed(inputs)
                scores = model.score(embeddings, candidates)
            yield list(good), bad, scores
            advance(len(good) + len(bad))
