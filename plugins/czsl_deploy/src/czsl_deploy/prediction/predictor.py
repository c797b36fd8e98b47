"""Prediction for a stream of photos."""

import itertools
import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from functools import cached_property
from operator import itemgetter

import torch
import xxhash
from torch import Tensor

from czsl_core import (
    Answer,
    Callback,
    Candidates,
    Job,
    NewWordOptions,
    UserError,
    Vocabulary,
)
from czsl_core.utils import progress_bar, without_pillows_warnings
from czsl_deploy.calibration.calibration import Calibration
from czsl_deploy.calibration.storage import calibration_advice, read_calibration
from czsl_deploy.prediction.answering import AnswerMaker
from czsl_deploy.prediction.callback_fields import callback_fields
from czsl_deploy.prediction.embedding import Embedded, PhotoEmbedder
from czsl_deploy.prediction.embedding_cache import embedded_through_cache
from czsl_deploy.prediction.photo_inputs import Listed, name_of
from czsl_deploy.prediction.ranking import Ranker
from czsl_deploy.words.names import as_names, with_new_words
from czsl_deploy.words.new_words import NewWords

logger = logging.getLogger(__name__)


_MANY_PHOTOS = 1000
"""In a stream of unknown length, an engine may take over after this many photos."""
_MOST_SCORES = 2**25
"""The most scores that exist at once."""


class Predictor:
    """Predicts with a finished run. It keeps the encoded candidates between calls."""

    def __init__(self, job: Job, callbacks: Sequence[Callback]) -> None:
        self.job = job
        self.runtime = job.runtime
        self.callbacks = [each for each in callbacks if each.answer_fields]
        self.embedder = PhotoEmbedder(job)
        self._encoded: dict[bool, tuple[Tensor, Candidates]] = {}
        """The candidates of all pairs, under True, and the last other set that was asked for."""
        self._words: tuple[tuple[tuple[str, ...], ...], NewWords] | None = None

    @cached_property
    def calibration(self) -> Calibration | None:
        folder = self.job.folder
        calibration = read_calibration(folder, self.runtime.device)
        if calibration is None:
            logger.warning(f"This run gives no probabilities yet. {calibration_advice(folder)}")
        return calibration

    def new_words(self, options: NewWordOptions) -> NewWords | None:
        """Return the scorer of the new words in `options`, or None if there are none."""
        attributes = as_names(options.get("new_attributes", ()))
        objects = as_names(options.get("new_objects", ()))
        if not (attributes or objects):
            return None
        key = attributes, objects
        if self._words is None or self._words[0] != key:
            vocabulary = with_new_words(self.vocabulary(), attributes, objects)
            with self.runtime.working(), torch.no_grad():
                self._words = key, NewWords(self.job, self.calibration, vocabulary)
        return self._words[1]

    def vocabulary(self, words: NewWords | None = None) -> Vocabulary:
        """Return the run's labels, followed by any new words."""
        return words.vocabulary if words else self.job.dataset.vocabulary

    def everything(self, words: NewWords | None = None) -> Tensor:
        """Return a mask [A, O] of all pairs."""
        return torch.ones(self.vocabulary(words).shape, dtype=torch.bool)

    def ranker(
        self, mask: Tensor, world: str, bias: float | None = None, words: NewWords | None = None
    ) -> Ranker:
        """Return the ranker of some pairs.

        Args:
            mask: [A, O] the pairs to rank.
            world: The world whose bias they get.
            bias: A bias in place of that one.
            words: Any new words, which `mask` then covers.
        """
        # A new word is set against all of the run's own pairs.
        candidates = self._candidates(self.everything() if words else mask)
        biases = self.vocabulary().column_biases(self.job.folder.info["biases"], world)
        if bias is not None:
            biases = [bias] * len(biases)
        return Ranker(self.job, candidates, mask, biases, self.calibration, words)

    def _candidates(self, mask: Tensor) -> Candidates:
        is_everything = bool(mask.all())
        if is_everything in self._encoded:
            encoded_mask, candidates = self._encoded[is_everything]
            if encoded_mask.equal(mask):
                return candidates
        with self.runtime.working(), self.runtime.autocast():
            candidates = self.job.model.eval().candidates(mask.nonzero())
        self._encoded[is_everything] = mask, candidates
        return candidates

    def stream(
        self, photos: Iterable[Listed], ranker: Ranker, maker: AnswerMaker, shared: bool
    ) -> Iterator[Answer]:
        """Yield the answers in the order of the photos.

        Args:
            photos: A list, or an iterator that is read as far as it is needed.
            ranker: Scores the candidates.
            maker: Makes the answers of those scores.
            shared: Divide the work among the processes. Each yields the answers of them all.
        """
        shared = shared and self.runtime.processes > 1
        bar: AbstractContextManager[Callable[[int], None]] = nullcontext(lambda _: None)
        if isinstance(photos, Sequence):
            bar = progress_bar("Photos", len(photos))
            if shared:
                self.check_same_photos(photos)
        batches = self._embedded(photos, shared)
        with closing(batches), bar as advance:
            while True:
                # Never across a yield, where the caller's code runs.
                with self.runtime.working(), without_pillows_warnings():
                    batch = next(batches, None)
                    answers = self._answers(batch, ranker, maker) if batch else []
                if shared:
                    answers = self.runtime.gather(answers)
                if not answers:
                    return
                yield from answers
                advance(len(answers))

    def check_same_photos(self, photos: Sequence[Listed]) -> None:
        """Refuse to share the work if the processes do not list the same photos."""
        if self.runtime.processes == 1:
            return
        names = xxhash.xxh3_128()
        for photo in photos:
            names.update(ascii(name_of(photo)).encode())
        if len(set(self.runtime.gather([names.digest()]))) > 1:
            raise UserError("The processes find different photos. Each must see the same paths.")

    def through_cache(
        self, photos: Sequence[Listed], ranker: Ranker, maker: AnswerMaker
    ) -> list[Answer]:
        """Return the answers in order, using and filling the cache of embeddings."""
        backbone = self.job.folder.info["settings"]["parts.backbone"]
        answers = []
        with (
            self.runtime.working(),
            without_pillows_warnings(),
            progress_bar("Photos", len(photos)) as advance,
        ):
            for batch in embedded_through_cache(self.embedder, photos, backbone):
                answers += self._answers(batch, ranker, maker)
                advance(len(batch.good) + len(batch.bad))
        return sorted(answers, key=lambda answer: answer.index)

    def _embedded(self, photos: Iterable[Listed], shared: bool) -> Generator[Embedded, None, None]:
        embedder = self.embedder
        batches = embedder.batched(enumerate(photos))
        if shared:
            batches = itertools.islice(batches, self.runtime.rank, None, self.runtime.processes)
        if isinstance(photos, Sequence):
            count = len(photos)
        else:  # Only once many photos have come is it known that an engine will pay.
            count = _MANY_PHOTOS
            first_batches = itertools.islice(batches, count // embedder.batch_size + 1)
            yield from embedder.embedded(first_batches, embedder.frozen(0))
        following = next(batches, None)
        if following:  # No engine is started for nothing.
            rest = itertools.chain([following], batches)
            yield from embedder.embedded(rest, embedder.frozen(count))

    @torch.no_grad()
    def _answers(self, batch: Embedded, ranker: Ranker, maker: AnswerMaker) -> list[Answer]:
        """Return the answer for each photo of a batch, in their order."""
        answers = [
            Answer(image=name_of(photo), error=error, index=index)
            for index, photo, error in batch.bad
        ]
        step = max(_MOST_SCORES // len(ranker.pairs), 1)
        for start in range(0, len(batch.good), step):
            assert batch.embeddings is not None
            rows = slice(start, start + step)
            embeddings = batch.embeddings.apply(itemgetter(rows))
            made = maker.answers(ranker, embeddings)
            added = callback_fields(self.callbacks, ranker, embeddings)
            for (index, photo), answer, fields in zip(batch.good[rows], made, added, strict=True):
                extras = {**answer.extras, **fields}
                answers.append(replace(answer, image=name_of(photo), index=index, extras=extras))
        return sorted(answers, key=lambda answer: answer.index)
