"""Checking a prediction's options, and turning them into candidates, a bias and thresholds."""

import math

from torch import Tensor

from czsl_core import PredictOptions, UserError
from czsl_core.utils import did_you_mean
from czsl_deploy.prediction.candidates import candidate_mask
from czsl_deploy.prediction.predictor import Predictor
from czsl_deploy.prediction.ranking import BestPairs, Ranker


def prepare_ranking(
    predictor: Predictor, top_k: int, options: PredictOptions
) -> tuple[Ranker, BestPairs]:
    """Return what scores the candidates and what picks the answers, or raise `UserError`."""
    pairs, object_, feasible, bias, accept, column = (
        options.get("pairs"),
        options.get("object"),
        options.get("feasible"),
        options.get("bias"),
        options.get("accept"),
        options.get("column"),
    )
    if top_k < 1 or not math.isfinite(bias or 0):
        raise UserError("top_k must be 1 or more, and the bias a finite number.")
    words = predictor.new_words(options)
    dataset = words.vocabulary if words else predictor.folder.dataset
    mask = candidate_mask(dataset, pairs, object_)
    if column is not None:
        if column not in dataset.columns:
            raise UserError(
                f"The run has no attribute column '{column}'. "
                f"{did_you_mean(column, dataset.columns)}"
            )
        mask[[title != column for title, _ in dataset.attribute_cells]] = False
    if feasible:
        rated = _feasible_pairs(predictor)  # The pairs of a new word are not rated, and stay.
        mask[: len(rated), : rated.shape[1]] &= rated
    if not mask.any():
        raise UserError("No pair is left to rank.")
    world = "closed" if pairs is not None else "open_feasible" if feasible else "open"
    as_calibrated = world == "open" and object_ is None and bias is None
    thresholds = None if accept is None else predictor.thresholds(accept, as_calibrated)
    thresholds = thresholds and thresholds.with_new_words(*mask.shape)
    return predictor.ranker(mask, world, bias, words), BestPairs(top_k, thresholds)


def _feasible_pairs(predictor: Predictor) -> Tensor:
    """Return a mask [A, O] of the seen pairs, and those that reach the run's threshold."""
    folder, model = predictor.folder, predictor.model
    threshold = folder.info["feasibility_threshold"]
    with predictor.runtime.working():
        ratings = predictor.job.feasibility()
    if threshold is None or ratings is None:
        raise UserError("This run chose no feasibility threshold. Train it with --feasibility.")
    return (model.seen_index.cpu() >= 0) | (ratings.double() >= threshold)
