"""Checking a prediction's options, and turning them into candidates, a bias and thresholds."""

import logging
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from czsl_core import PredictOptions, RunFolder, UserError, Vocabulary
from czsl_core.utils import did_you_mean, listed, shell_words
from czsl_deploy.calibration.storage import CALIBRATION, calibration_advice
from czsl_deploy.decision import Thresholds
from czsl_deploy.prediction.answering import BestPairs
from czsl_deploy.prediction.candidates import candidate_mask
from czsl_deploy.prediction.predictor import Predictor
from czsl_deploy.prediction.ranking import Ranker

logger = logging.getLogger(__name__)


def prepare_ranking(
    predictor: Predictor, top_k: int, options: PredictOptions, *, shows_pairs: bool = True
) -> tuple[Ranker, BestPairs]:
    """Return what scores the candidates and what picks the answers, or raise `UserError`.

    Args:
        predictor: The run's.
        top_k: How many pairs to give for each photo.
        options: As the user gave them.
        shows_pairs: Whether the output says if a pair is accepted. A table's does not.
    """
    bias = options.get("bias")
    if top_k < 1 or not math.isfinite(bias or 0):
        raise UserError("top_k must be 1 or more, and the bias a finite number.")
    words = predictor.new_words(options)
    vocabulary = predictor.vocabulary(words)
    world = _world(options)
    ranker = predictor.ranker(_candidates(predictor, vocabulary, options), world, bias, words)

    precision = options.get("accept")
    if precision is None:
        return ranker, BestPairs(top_k)
    thresholds = _thresholds(predictor, precision, shows_pairs).with_new_words(*vocabulary.shape)
    if world != "open" or options.get("object") is not None or bias is not None:
        logger.info("The thresholds were chosen among all pairs, at the run's own bias.")
    if ranker.columns[0].index > 0:  # Pairs and objects were calibrated in the first column.
        thresholds = thresholds.of_attributes_only()
    return ranker, BestPairs(top_k, thresholds)


def _world(options: PredictOptions) -> str:
    """Return the world whose bias suits the candidates."""
    if options.get("pairs") is not None:
        return "closed"
    if options.get("feasible"):
        return "open_feasible"
    return "open"


def _candidates(predictor: Predictor, vocabulary: Vocabulary, options: PredictOptions) -> Tensor:
    """Return a mask [A, O] of the pairs to rank."""
    mask = candidate_mask(vocabulary, options.get("pairs"), options.get("object"))
    title = options.get("column")
    if title is not None:
        titles = predictor.job.dataset.columns
        if title not in titles:
            hint = did_you_mean(title, titles)
            raise UserError(f"The run has no attribute column '{title}'. {hint}")
        mask[torch.from_numpy(vocabulary.column_of != titles.index(title))] = False
    if options.get("feasible"):
        feasible = _feasible_pairs(predictor)
        attributes, objects = feasible.shape  # The pairs of a new word are not rated, and stay.
        mask[:attributes, :objects] &= feasible
    if not mask.any():
        raise UserError("No pair is left to rank.")
    return mask


def _feasible_pairs(predictor: Predictor) -> Tensor:
    """Return a mask [A, O] of the seen pairs, and those that reach the run's threshold."""
    job = predictor.job
    threshold = job.folder.info["feasibility_threshold"]
    with job.runtime.working():
        ratings = job.feasibility()
    if threshold is None or ratings is None:
        raise UserError("This run chose no feasibility threshold. Train it with --feasibility.")
    return torch.from_numpy(job.dataset.pair_mask("train")) | (ratings.double() >= threshold)


def _thresholds(predictor: Predictor, precision: float, shows_pairs: bool) -> Thresholds:
    """Return the least probabilities to accept, and log which labels never are."""
    folder = predictor.job.folder
    if not 0 < precision < 1:
        raise UserError(f"--accept is a share between 0 and 1, such as 0.9, not {precision:g}.")
    if not folder.has(CALIBRATION) or predictor.calibration is None:
        raise UserError(f"--accept needs probabilities. {calibration_advice(folder)}")
    thresholds = predictor.calibration.thresholds(precision)
    shown = thresholds if shows_pairs else replace(thresholds, pair=precision)
    _log_refused(shown, predictor.vocabulary(), precision, _more_evidence(folder))
    if not predictor.calibration.held_out.has_labels:
        logger.warning(f"This run has one threshold for all labels. {_more_evidence(folder)}")
    return thresholds


def _more_evidence(folder: RunFolder) -> str:
    """Return a sentence on how to get more held-out answers."""
    command = f"`czsl calibrate {shell_words(folder.path)}`"
    if folder.is_shared or not len(folder.dataset.ids("val")):
        return f"For more evidence, give {command} newly labelled photos with --data."
    return f"For more evidence, give {command} --folds 5, or newly labelled photos with --data."


def _log_refused(
    thresholds: Thresholds, vocabulary: Vocabulary, precision: float, advice: str
) -> None:
    asked = f"{100 * precision:g}%"
    wholly_refused = []
    for kind, names, least in (
        ("attribute", vocabulary.attributes, thresholds.attributes),
        ("object", vocabulary.objects, thresholds.objects),
    ):
        refused = [names[label] for label in np.flatnonzero(np.isinf(least))]
        if len(refused) == len(names):
            wholly_refused.append(kind)
        elif refused:
            logger.info(
                f"These {kind}s are never accepted, as held-out photos do not show {asked} for "
                f"them: {listed(refused)}."
            )
    if math.isinf(thresholds.pair):
        wholly_refused.append("pair")
    if wholly_refused:
        logger.warning(
            f"No {' or '.join(wholly_refused)} is accepted: the held-out answers do not show "
            f"{asked}. {advice} Or try a lower --accept."
        )
