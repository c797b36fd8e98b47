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
from czsl_deploy.prediction.photo_inputs import listed_photos
from czsl_deploy.prediction.predictor import Predictor
from czsl_deploy.prediction.ranking import BestPairs, Ranker

logger = logging.getLogger(__name__)


def predict_into(
    out: Path, photos: Photos, predictor: Predictor, ranker: Ranker, choice: BestPairs, resume: bool
) -> None:
    fields = {k: v for each in predictor.callbacks for k, v in each.answer_fields.items()}
    runtime, listed = predictor.runtime, listed_photos(photos)
    if len(paths := [photo for photo in listed if isinstance(photo, str)]) < len(listed):
        raise UserError("A file of answers names each photo by its path, so give only paths.")
    question: dict[str, Any] = {
        "version of czsl": 3,
        "run": xxhash.xxh3_128_hexdigest(save(predictor.model.state())),
        "calibration": predictor.calibration
        and xxhash.xxh3_128_hexdigest(save(predictor.calibration.tensors())),
        "--precision": runtime.settings.precision,
        "set of candidates": xxhash.xxh3_128_hexdigest(ranker.pairs.numpy().tobytes()),
        "--bias": ranker.offsets.unique().tolist(),
        "rows for a photo": min(choice.count, len(ranker.columns[0].members)),
        "--accept": choice.thresholds
        and xxhash.xxh3_128_hexdigest(np.hstack(astuple(choice.thresholds)).tobytes()),
    }
    question |= {"set of plugins' fields": list(fields)} if fields else {}
    labels = ranker.dataset.attributes, ranker.dataset.objects
    new = [list(names[count:]) for names, count in zip(labels, ranker.trained, strict=True)]
    question |= {"set of new words": new} if ranker.words else {}
    columns = AnswerColumns(ranker.dataset.columns, bool(choice.thresholds), fields, any(new))
    file = AnswerFile(out, columns, question)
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
        if isinstance(lacking := runtime.from_main(lacking), UserError):
            raise lacking
        if done := lacking.count(False):
            logger.info(f"{out} has {done:,} of these {len(paths):,} photos already.")
        waiting = list(itertools.compress(paths, lacking))
        try:
            for answer in predictor.stream(waiting, ranker, choice, shared=True):
                if runtime.is_main:
                    file.add(answer)
        except KeyboardInterrupt:
            logger.info("Stopped. The same command with --resume goes on.")
            raise
    logger.info(f"The answers for {len(paths):,} photos are in {out}")
    if file.errors:
        raise unreadable(file.first_error, file.errors)
