"""Prediction with a trained model: for a stream of photos, and for a search among them."""

import itertools
import logging
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from functools import cached_property

import torch
import xxhash
from torch import Tensor

from czsl_core.data.pair_list import ANY
from czsl_core.data.photos import without_pillows_warnings
from czsl_core.errors import UserError
from czsl_core.evaluation.acceptance import Threshold, fewest_photos
from czsl_core.evaluation.calibration import Calibration
from czsl_core.features.frozen import MANY_PHOTOS
from czsl_core.model.model import Model
from czsl_core.parts.records import Candidates
from czsl_core.progress import progress_bar
from czsl_core.runs.answers import Answer
from czsl_core.runs.calibrating import column_biases
from czsl_core.runs.embedding import PhotoEmbedder
from czsl_core.runs.embedding_cache import embedded_through_cache
from czsl_core.runs.folder import RunFolder, how_to_calibrate, read_calibration
from czsl_core.runs.photo_inputs import Listed, name_of
from czsl_core.runs.ranking import Choice, EveryCandidate, Matching, Ranker
from czsl_core.runtime import Runtime

logger = logging.getLogger(__name__)


class Predictor:
    def __init__(self, model: Model, runtime: Runtime, folder: RunFolder) -> None:
        self.model, self.runtime, self.folder = model, runtime, folder
        self.embedder = PhotoEmbedder(model, runtime)
        self._encoded: dict[bool, tuple[Tensor, Candidates]] = {}
        """The candidates of all pairs, under True, and the last other set that was asked for."""

    @cached_property
    def calibration(self) -> Calibration | None:
        if (calibration := read_calibration(self.folder, self.runtime.device)) is None:
            logger.warning(f"This run gives no probabilities yet. {how_to_calibrate(self.folder)}")
        return calibration

    def everything(self) -> Tensor:
        dataset = self.folder.dataset
        return torch.ones(len(dataset.attributes), len(dataset.objects), dtype=torch.bool)

    def ranker(self, mask: Tensor, world: str, bias: float | None = None) -> Ranker:
        """Return the ranker of the pairs in `mask` [A, O], at `bias` or at that of `world`."""
        kept = self._encoded.get(is_whole := bool(mask.all()))
        if kept is None or not kept[0].equal(mask):
            with self.runtime.working(), self.runtime.autocast():
                kept = self._encoded[is_whole] = mask, self.model.eval().candidates(mask.nonzero())
        biases = column_biases(self.folder.info["biases"], self.folder.dataset, world)
        biases = biases if bias is None else [bias] * len(biases)
        return Ranker(self.model, self.folder.dataset, kept[1], biases, self.calibration)

    def thresholds(self, precision: float, as_calibrated: bool) -> dict[str, float]:
        """Return the least probabilities to accept, and warn of each that cannot be promised."""
        if not 0 < precision < 1:
            raise UserError(f"--accept is a share between 0 and 1, such as 0.9, not {precision:g}.")
        if not self.folder.calibrated or self.calibration is None:
            raise UserError(f"--accept needs probabilities. {how_to_calibrate(self.folder)}")
        chosen, count = self.calibration.thresholds(precision), len(self.calibration.right)
        thresholds = {target: each.least for target, each in chosen.items()}
        if count < (fewest := fewest_photos(precision)):
            logger.warning(
                f"Nothing is accepted: the validation split is too small to promise "
                f"{100 * precision:g}%. It has {count:,} photos, and that takes {fewest:,} sure "
                "answers. Train with more photos, or with --folds 5."
            )
        for target, each in chosen.items():
            if count >= fewest and not each.confirmed:
                logger.warning(_unconfirmed(target, each, precision, count))
        if as_calibrated:
            return thresholds
        logger.info(
            "The thresholds were chosen for every pair, at the run's own bias. So an answer must "
            f"here have a probability of {precision:g} too."
        )
        return {target: max(least, precision) for target, least in thresholds.items()}

    def stream(
        self, photos: Iterable[Listed], ranker: Ranker, choice: Choice, shared: bool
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
        choice: Choice,
        shared: bool,
    ) -> Generator[list[Answer], None, None]:
        embedder, runtime = self.embedder, self.runtime
        batches = embedder.batched(enumerate(photos))
        if shared:
            batches = itertools.islice(batches, runtime.rank, None, runtime.processes)
        if total is None:  # Only once many photos have come is it known that an engine will pay.
            first = itertools.islice(batches, MANY_PHOTOS // embedder.batch_size + 1)
            for batch in embedder.embedded(first, embedder.frozen(0)):
                yield ranker.answers(batch, choice)
        for following in itertools.islice(batches, 1):
            frozen = embedder.frozen(MANY_PHOTOS if total is None else total)
            for batch in embedder.embedded(itertools.chain([following], batches), frozen):
                yield ranker.answers(batch, choice)

    def through_cache(
        self, photos: Sequence[Listed], ranker: Ranker, choice: Choice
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

    def search(self, query: Sequence[tuple[int, int]], photos: Sequence[Listed]) -> list[Answer]:
        """Rank photos for some pairs of ids, in which one side may be `ANY`."""
        mask, columns = self.everything(), self.folder.dataset.attribute_columns
        choice: Choice = EveryCandidate()
        if columns or any(ANY in pair for pair in query):
            # A label alone, or the pairs of two columns, can be judged only by probabilities.
            ranker = self.ranker(mask, "open")
            places = torch.arange(mask.numel(), device=self.runtime.device).view(mask.shape)
            first = [a for a in range(len(mask)) if not (columns and columns[a])]
            sets = [places[first if a == ANY else [a]] for a, _ in query]
            sets = [s if o == ANY else s[:, o] for s, (_, o) in zip(sets, query, strict=True)]
            choice = Matching([each.flatten() for each in sets])
        else:
            mask[:] = False
            mask[tuple(torch.tensor(query).T)] = True
            ranker = self.ranker(mask, "closed")
        # Folders that overlap name a file twice.
        found = {a.image or a.index: a for a in self.through_cache(photos, ranker, choice)}
        return sorted(
            found.values(), key=lambda a: (bool(a.error), -sum(p.score for p in a.predictions))
        )


def _unconfirmed(target: str, threshold: Threshold, precision: float, count: int) -> str:
    facts = (
        f"Of the run's {count:,} held-out photos, {threshold.photos:,} have a probability of "
        f"{precision:g} or more, and {threshold.right:,} of those are right."
    )
    cause = "The validation split is too small to promise"
    if threshold.least < math.inf:
        rule = "which is accepted on its own probability"
        return f"{cause} {100 * precision:g}% for the {target}, {rule}. {facts}"
    cause = cause if threshold.photos < fewest_photos(precision) else "The model does not reach"
    return f"No {target} is accepted. {cause} {100 * precision:g}%. {facts} Try a lower --accept."
