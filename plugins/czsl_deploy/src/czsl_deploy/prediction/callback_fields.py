"""The fields that a run's callbacks add to its answers."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from czsl_core import Answer, Callback, Embeddings, PredictBatch, Prediction, UserError
from czsl_deploy.prediction.ranking import Ranker

_OWN_FIELDS = {*Answer.__dataclass_fields__, *Prediction.__dataclass_fields__, "rank"}


def callback_fields(
    callbacks: Sequence[Callback], ranker: Ranker, embeddings: Embeddings
) -> list[dict[str, Any]]:
    """Return for each photo the values of the callbacks' `answer_fields`, by name."""
    photos: list[dict[str, Any]] = [{} for _ in range(len(embeddings.extras["pooled"]))]
    if not callbacks:
        return photos
    batch = _batch(ranker, embeddings)
    for callback in callbacks:
        given = callback.on_predict(ranker.job, batch)
        for name, kind in callback.answer_fields.items():
            values = given.get(name, ())
            if name in _OWN_FIELDS or name in photos[0] or len(values) != len(photos):
                raise UserError(
                    f"The answer field '{name}' of {type(callback).__name__} needs a name of "
                    "its own, and a value for each photo from on_predict."
                )
            if isinstance(values, Tensor):
                values = values.tolist()
            for fields, value in zip(photos, values, strict=True):
                fields[name] = _for_json(value, kind)
    return photos


def _batch(ranker: Ranker, embeddings: Embeddings) -> PredictBatch:
    """Return the scores of the run's own pairs. A callback knows no new word."""
    pairs = ranker.pairs_on_device
    scores = ranker.scores(embeddings)
    own: Tensor | slice = slice(None)
    if ranker.words:
        own = (pairs < pairs.new_tensor(ranker.trained.shape)).all(1)
    probabilities = None
    if ranker.calibration:
        probabilities = ranker.log_probabilities(scores).exp()[:, own]
    return PredictBatch(
        embeddings=embeddings, pairs=pairs[own], scores=scores[:, own], probabilities=probabilities
    )


def _for_json(value: Any, kind: type) -> Any:
    """Return the value as `kind`, or None for NaN and infinity, which JSON lacks."""
    is_nan = value != value
    if is_nan or value in (None, math.inf, -math.inf):
        return None
    return kind(value)
