"""Prediction for a stream of photos."""

import itertools
import logging
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from functools import cached_property

import torch
import xxhash
from torch import Tensor

from czsl_core import Answer, Callback, Candidates, Job, NewWordOptions, UserError, utils
from czsl_core.utils import listed, progress_bar, without_pillows_warnings
from czsl_deploy.calibration.acceptance import Thresholds, fewest_photos
from czsl_deploy.calibration.calibration import Calibration
from czsl_deploy.calibration.fitting import column_biases
from czsl_deploy.calibration.storage import CALIBRATION, calibration_advice, read_calibration
from czsl_deploy.prediction.embedding import PhotoEmbedder
from czsl_deploy.prediction.embedding_cache import embedded_through_cache
from czsl_deploy.prediction.photo_inputs import Listed, name_of
from czsl_deploy.prediction.ranking import AnswerMaker, Ranker
from czsl_deploy.words.new_words import NewWords, as_names, with_new_words

logger = logging.getLogger(__name__)


_MANY_PHOTOS = 1000
"""In a stream of unknown length, an engine may take over after this many photos."""


class Predictor:
    """Predicts with a finished run. It keeps the encoded candidates between calls."""

    def __init__(self, job: Job, callbacks: Sequence[Callback]) -> None:
        self.job, self.model, self.runtime, self.folder = job, job.model, job.runtime, job.folder
        self.callbacks = [each for each in callbacks if each.answer_fields]
        self.embedder = PhotoEmbedder(job)
        self._encoded: dict[bool, tuple[Tensor, Candidates]] = {}
        """The candidates of all pairs, under True, and the last other set that was asked for."""
        self._words: tuple[tuple[tuple[str, ...], ...], NewWords] | None = None

    @cached_property
    def calibration(self) -> Calibration | None:
        if (calibration := read_calibration(self.folder, self.runtime.device)) is None:
            logger.warning(
                f"This run gives no probabilities yet. {calibration_advice(self.folder)}"
            )
        return calibration

    def new_words(self, options: NewWordOptions) -> NewWords | None:
        """Return the run's labels with these words added, or None if there are none."""
        attributes, objects = options.get("new_attributes", ()), options.get("new_objects", ())
        if not any(names := (as_names(attributes), as_names(objects))):
            return None
        if self._words is None or self._words[0] != names:
            vocabulary = with_new_words(self.folder.dataset, *names)
            with self.runtime.working(), torch.no_grad():
                self._words = names, NewWords(self.job, self.calibration, vocabulary)
        return self._words[1]

    def everything(self, words: NewWords | None = None) -> Tensor:
        dataset = words.vocabulary if words else self.folder.dataset
        return torch.ones(len(dataset.attributes), len(dataset.objects), dtype=torch.bool)

    def ranker(
        self, mask: Tensor, world: str, bias: float | None = None, words: NewWords | None = None
    ) -> Ranker:
        """Return the ranker of the pairs in `mask` [A, O], at `bias` or at that of `world`."""
        scored = self.everything() if words else mask  # A new word is set against all of them.
        kept = self._encoded.get(is_whole := bool(scored.all()))
        if kept is None or not kept[0].equal(scored):
            with self.runtime.working(), self.runtime.autocast():
                candidates = self.model.eval().candidates(scored.nonzero())
            kept = self._encoded[is_whole] = scored, candidates
        biases = column_biases(self.folder.info["biases"], self.folder.dataset, world)
        biases = biases if bias is None else [bias] * len(biases)
        added = (words, mask) if words else None
        return Ranker(self.job, kept[1], biases, self.calibration, self.callbacks, added)

    def thresholds(self, precision: float, as_calibrated: bool) -> Thresholds:
        """Return the least probabilities to accept, and say which labels never are."""
        if not 0 < precision < 1:
            raise UserError(f"--accept is a share between 0 and 1, such as 0.9, not {precision:g}.")
        if not self.folder.has(CALIBRATION) or self.calibration is None:
            raise UserError(f"--accept needs probabilities. {calibration_advice(self.folder)}")
        chosen, dataset = self.calibration.thresholds(precision), self.folder.dataset
        path, asked = utils.shell_words(self.folder.path), f"{100 * precision:g}%"
        more = f"`czsl calibrate {path}` gets more with --data CHECKED_PHOTOS or --folds 5."
        sides = {
            "attribute": (dataset.attributes, chosen.attributes),
            "object": (dataset.objects, chosen.objects),
        }
        never = {
            kind: [name for name, least in zip(*each, strict=True) if least == math.inf]
            for kind, each in sides.items()
        }
        if empty := [
            kind for kind, (names, _) in sides.items() if len(never[kind]) == len(names)
        ] + ["pair"] * (chosen.pair == math.inf):
            logger.warning(
                f"No {' or '.join(empty)} is accepted: the held-out answers do not show {asked}. "
                f"A label needs {fewest_photos(precision):,} sure ones at least. {more} Or try a "
                "lower --accept."
            )
        for kind in (kind for kind in sides if never[kind] and kind not in empty):
            logger.info(
                f"These {kind}s lack the evidence for {asked}, and are never accepted: "
                f"{listed(never[kind])}."
            )
        if not self.calibration.knows_labels:
            logger.warning(
                f"This run has one threshold for all labels. For one each: "
                f"czsl calibrate {path} --folds 3"
            )
        if not as_calibrated:
            logger.info("The thresholds were chosen among all pairs, at the run's own bias.")
        return chosen

    def stream(
        self, photos: Iterable[Listed], ranker: Ranker, choice: AnswerMaker, shared: bool
    ) -> Iterator[Answer]:
        """Yield the answers in order. With `shared`, every process yields those of them all."""
        total = len(photos) if isinstance(photos, Sequence) else None
        shared = shared and self.runtime.processes > 1
        if shared and isinstance(photos, Sequence):
            self.check_same_photos(photos)
        batches = self._answered(photos, total, ranker, choice, shared)
        bar = nullcontext(lambda _: None) if total is None else progress_bar("Photos", total)
        with closing(batches), bar as advance:
            while True:
                # Never across a yield, where the caller's code runs.
                with self.runtime.working(), without_pillows_warnings():
                    answers = next(batches, [])
                if shared:
                    answers = self.runtime.gather(answers)
                if not answers:
                    return
                yield from answers
                advance(len(answers))

    def check_same_photos(self, photos: Sequence[Listed]) -> None:
        """Refuse to share the work if the processes do not list the same photos."""
        names = xxhash.xxh3_128()
        for photo in photos if self.runtime.processes > 1 else ():
            names.update(ascii(name_of(photo)).encode())
        if len(set(self.runtime.gather([names.digest()]))) > 1:
            raise UserError("The processes find different photos. Each must see the same paths.")

    def _answered(
        self,
        photos: Iterable[Listed],
        total: int | None,
        ranker: Ranker,
        choice: AnswerMaker,
        shared: bool,
    ) -> Generator[list[Answer], None, None]:
        embedder, runtime = self.embedder, self.runtime
        batches = embedder.batched(enumerate(photos))
        if shared:
            batches = itertools.islice(batches, runtime.rank, None, runtime.processes)
        if total is None:  # Only once many photos have come is it known that an engine will pay.
            first = itertools.islice(batches, _MANY_PHOTOS // embedder.batch_size + 1)
            for batch in embedder.embedded(first, embedder.frozen(0)):
                yield ranker.answers(batch, choice)
        for following in itertools.islice(batches, 1):
            frozen = embedder.frozen(_MANY_PHOTOS if total is None else total)
            for batch in embedder.embedded(itertools.chain([following], batches), frozen):
                yield ranker.answers(batch, choice)

    def through_cache(
        self, photos: Sequence[Listed], ranker: Ranker, choice: AnswerMaker
    ) -> list[Answer]:
        answers, backbone = [], self.folder.info["settings"]["parts.backbone"]
        with (
            self.runtime.working(),
            without_pillows_warnings(),
            progress_bar("Photos", len(photos)) as advance,
        ):
            for batch in embedded_through_cache(self.embedder, photos, backbone):
                answers += ranker.answers(batch, choice)
                advance(len(batch.good) + len(batch.bad))
        return sorted(answers, key=lambda answer: answer.index)
