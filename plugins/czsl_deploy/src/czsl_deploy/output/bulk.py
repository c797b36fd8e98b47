"""Predicting many photos into a file, in one process or in several."""

import itertools
import logging
from contextlib import ExitStack
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from safetensors.torch import save

from czsl_core import Photos, UserError
from czsl_deploy.output.answer_file import AnswerFile, check_answer_file
from czsl_deploy.output.formats import AnswerColumns, unreadable
from czsl_deploy.prediction.answering import BestPairs
from czsl_deploy.prediction.photo_inputs import listed_photos
from czsl_deploy.prediction.predictor import Predictor
from czsl_deploy.prediction.ranking import Ranker

logger = logging.getLogger(__name__)


def predict_into(
    out: Path,
    photos: Photos,
    predictor: Predictor,
    ranker: Ranker,
    best_pairs: BestPairs,
    resume: bool,
) -> None:
    """Write the answers to a file as they come. Unreadable photos raise `UserError` at the end.

    Args:
        out: The file.
        photos: Files and folders.
        predictor: The run's.
        ranker: Scores the candidates.
        best_pairs: Picks the answers.
        resume: Add only the photos that the file lacks.
    """
    runtime = predictor.runtime
    listed = listed_photos(photos)
    paths = [photo for photo in listed if isinstance(photo, str)]
    if len(paths) < len(listed):
        raise UserError("A file of answers names each photo by its path, so give only paths.")
    fields = {k: v for callback in predictor.callbacks for k, v in callback.answer_fields.items()}
    columns = AnswerColumns(
        ranker.job.dataset.columns, bool(best_pairs.thresholds), fields, bool(ranker.words)
    )
    file = AnswerFile(out, columns, _question(ranker, best_pairs, list(fields)))
    with ExitStack() as stack:
        # The main process alone touches the file. The others hear what it lacks, or its refusal.
        lacking: list[bool] | UserError = []
        if runtime.is_main:
            try:
                check_answer_file(out, resume)
                lacking = stack.enter_context(file.opened(paths))
            except UserError as error:
                lacking = error
        predictor.check_same_photos(paths)
        lacking = runtime.from_main(lacking)
        if isinstance(lacking, UserError):
            raise lacking
        waiting = list(itertools.compress(paths, lacking))
        if len(waiting) < len(paths):
            done = len(paths) - len(waiting)
            logger.info(f"{out} has {done:,} of these {len(paths):,} photos already.")
        try:
            for answer in predictor.stream(waiting, ranker, best_pairs, shared=True):
                if runtime.is_main:
                    file.add(answer)
        except KeyboardInterrupt:
            logger.info("Stopped. To continue, repeat the command with --resume.")
            raise
    logger.info(f"The answers for {len(paths):,} photos are in {out}")
    if file.errors:
        raise unreadable(file.first_error, file.errors)


def _question(ranker: Ranker, best_pairs: BestPairs, fields: list[str]) -> dict[str, Any]:
    """Return all that decides the answers, by the words that a refused resume uses for it."""
    digest = xxhash.xxh3_128_hexdigest
    question: dict[str, Any] = {
        "version of czsl": 3,
        "run": digest(save(ranker.job.model.state())),
        "calibration": None,
        "--precision": ranker.job.runtime.settings.precision,
        "set of candidates": digest(ranker.pairs.numpy().tobytes()),
        "--bias": ranker.offsets.unique().tolist(),
        "rows for a photo": min(best_pairs.count, len(ranker.columns[0].members)),
        "--accept": None,
    }
    if ranker.calibration:
        question["calibration"] = digest(save(ranker.calibration.tensors()))
    if best_pairs.thresholds:
        question["--accept"] = digest(np.hstack(astuple(best_pairs.thresholds)).tobytes())
    if fields:
        question["set of plugins' fields"] = fields
    if ranker.words:
        attributes, objects = ranker.trained.shape
        vocabulary = ranker.vocabulary
        new_words = [vocabulary.attributes[attributes:], vocabulary.objects[objects:]]
        question["set of new words"] = new_words
    return question
