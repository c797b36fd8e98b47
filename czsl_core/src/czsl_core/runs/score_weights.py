"""Other weights for the terms of a trained model's score, for the length of one evaluation."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import Field

from czsl_core.common.errors import UserError, listed
from czsl_core.common.options import Options, flatten, validated
from czsl_core.model.model import Model
from czsl_core.parts.records import PATHS


class _Weight(Options):
    score: float = Field(ge=0)


def split_score_weights(
    model: Model, overrides: Mapping[str, Any]
) -> tuple[dict[str, float], dict[str, Any]]:
    """Separate `paths.PATH.score`, and a score term's `KIND.NAME.score`, from other overrides.

    Returns:
        Those of the weights that differ from the model's, named as in `Model.score_weights`; and
        the other overrides.
    """
    terms = _terms_by_key(model)
    tables = {"paths", "loss", "score_term", *(key.partition(".")[0] for key in terms)}
    given = {key: value for key, value in overrides.items() if key.partition(".")[0] in tables}
    others = {key: value for key, value in overrides.items() if key not in given}
    current = model.score_weights()
    changed = {}
    for key, value in flatten(given).items():
        _check_key(model, key, terms)
        weight = validated(_Weight, {"score": value}, key.removesuffix("score")).score
        if weight != current.get(terms[key], 0):
            changed[terms[key]] = weight
    if not any((current | changed).get(path) for path in PATHS):
        raise UserError("No path would have a score weight. Leave at least one above 0.")
    return changed, others


@contextmanager
def reweighted(model: Model, weights: Mapping[str, float]) -> Iterator[None]:
    """Give the model's score these weights, and restore its own on leaving."""
    current = model.score_weights()
    original = {term: current.get(term, 0.0) for term in weights}
    model.set_score_weights(weights)
    try:
        yield
    finally:
        model.set_score_weights(original)


def _terms_by_key(model: Model) -> dict[str, str]:
    """Return the terms whose weights can change, by the key that `--set` takes."""
    terms = {}
    for path, weights in model.context.paths.items():
        if weights.score or weights.loss:
            terms[f"paths.{path}.score"] = path
    for name, part in model.parts.items():
        if hasattr(part, "added_scores"):
            terms[f"{name.replace('/', '.')}.score"] = name
    return terms


def _check_key(model: Model, key: str, terms: Mapping[str, str]) -> None:
    if model.zero_shot is not None:
        raise UserError(
            f"'{key}' would have no effect: the run kept the zero-shot classifier, whose score has "
            "a single term."
        )
    if key in terms:
        return
    choices = f"This run's score weights are: {listed(terms)}."
    if key in (f"paths.{path}.score" for path in PATHS):
        raise UserError(
            f"'{key}' cannot be set: the run was trained without the {key.split('.')[1]} path. "
            f"To use that path, train a new run. {choices}"
        )
    raise UserError(f"'{key}' cannot be set for a trained run. {choices}")
