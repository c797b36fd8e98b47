"""The methods `predict` and `stream` of a `Run`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from czsl_core import Run, UserError
from czsl_deploy.prediction.answers import Answer
from czsl_deploy.prediction.candidates import Pair
from czsl_deploy.prediction.options import PredictOptions, check_predict_options
from czsl_deploy.prediction.photo_inputs import Photo, expanded, listed_photos
from czsl_deploy.prediction.predictor import predictor_of
from czsl_deploy.words.new_words import Names


class _Default(int):
    """A number that the caller did not give."""


_TOP_K = _Default(5)


def predict(
    run: Run,
    photos: Photo | Iterable[Photo],
    top_k: int = _TOP_K,
    *,
    pairs: Path | Iterable[Pair] | None = None,
    object: str | None = None,
    feasible: bool = False,
    bias: float | None = None,
    accept: float | None = None,
    column: str | None = None,
    new_attributes: Names = (),
    new_objects: Names = (),
    cache: bool = False,
) -> Any:
    """Predict the best pairs for each photo.

    Args:
        photos: Files, folders, files' bytes, PIL images, or RGB arrays and tensors.
        top_k: How many pairs to return per photo. A DataFrame's row gets one answer.
        pairs: The candidates, as a list or its file. By default, every attribute × object.
        object: Keep only the candidates with this object.
        feasible: Keep only seen pairs and those that reach the feasibility threshold.
        bias: The bias on unseen pairs. By default, the one chosen on validation data.
        accept: Mark answers as `accepted`, so that this share of the marked ones is right.
        column: The attribute column whose pairs to rank. By default, the first.
        new_attributes, new_objects: Labels to add that have no photo. They need a text tower.
        cache: Keep the files' embeddings in the cache, and take those that it has.

    Returns:
        One `Answer` per photo, in order. A file that cannot be read gets an `error`. For a
        DataFrame, the DataFrame of `predict_table`.
    """
    if hasattr(photos, "iloc") and hasattr(photos, "columns"):
        if column or cache:
            raise UserError("`column` and `cache` are for photos, and not for a table.")
        if top_k != 1 and not isinstance(top_k, _Default):
            raise UserError(
                f"A table's row gets one answer, so top_k cannot be {top_k}. For several pairs, "
                "give the photos themselves, as in predict(frame['image'], top_k)."
            )
        choices = {"pairs": pairs, "object": object, "feasible": feasible, "bias": bias}
        new = {"new_attributes": new_attributes, "new_objects": new_objects}
        return run.predict_table(photos, accept=accept, **choices, **new)
    options = PredictOptions(
        top_k, pairs, object, feasible, bias, accept, column, new_attributes, new_objects
    )
    ranker, best = check_predict_options(predictor := predictor_of(run), options)
    if cache:
        return predictor.through_cache(listed_photos(photos), ranker, best)
    return list(predictor.stream(listed_photos(photos), ranker, best, shared=False))


def stream(
    run: Run,
    photos: Photo | Iterable[Photo],
    top_k: int = 5,
    *,
    pairs: Path | Iterable[Pair] | None = None,
    object: str | None = None,
    feasible: bool = False,
    bias: float | None = None,
    accept: float | None = None,
    new_attributes: Names = (),
    new_objects: Names = (),
    shared: bool = False,
) -> Iterator[Answer]:
    """Yield the answers of `predict` as they come, holding only a few batches.

    An iterator of photos is read as far as it is needed. With `shared`, the processes that
    torchrun started divide the work. Each must give the same photos, and gets every answer.
    """
    options = PredictOptions(
        top_k, pairs, object, feasible, bias, accept, None, new_attributes, new_objects
    )
    ranker, best = check_predict_options(predictor := predictor_of(run), options)
    single = expanded(photos) if isinstance(photos, Iterator) else listed_photos(photos)
    return predictor.stream(single, ranker, best, shared=shared)
