"""Ranking of pairs, with probabilities and acceptance."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from czsl_core import (
    Accepted,
    Answer,
    Callback,
    Candidates,
    Embeddings,
    Job,
    LabelProbability,
    PredictBatch,
    Prediction,
    UserError,
)
from czsl_deploy.calibration.acceptance import Thresholds
from czsl_deploy.calibration.calibration import Calibration
from czsl_deploy.calibration.sketch import marginals
from czsl_deploy.prediction.embedding import Embedded
from czsl_deploy.prediction.photo_inputs import name_of
from czsl_deploy.words.new_words import NewWords

_CELLS = 2**25
"""The most scores that exist at once."""
_OWN_FIELDS = {*Answer.__dataclass_fields__, *Prediction.__dataclass_fields__, "rank"}


@dataclass(frozen=True)
class _Column:
    """The candidates that exclude each other. A run with one attribute column has one, unnamed."""

    name: str
    members: Tensor
    """[c] their places among all candidates."""
    temperature: float


class Ranker:
    """Scores photos against fixed candidates, each attribute column at its bias."""

    def __init__(
        self,
        job: Job,
        candidates: Candidates,
        biases: Sequence[float],
        calibration: Calibration | None,
        callbacks: Sequence[Callback] = (),
        words: tuple[NewWords, Tensor] | None = None,
    ) -> None:
        """With `words` and a mask of their pairs, `candidates` must be all trained pairs."""
        model, pairs = job.model, candidates.pairs
        self.job, self.callbacks, self.model, self.candidates = job, callbacks, model, candidates
        self.calibration, self.words = calibration, words and words[0]
        self.dataset = dataset = self.words.vocabulary if self.words else job.dataset
        self.trained = len(job.dataset.attributes), len(job.dataset.objects)
        """How many attributes and objects are the run's own. New words come after them."""
        columns = torch.tensor(dataset.attribute_columns or [0] * len(dataset.attributes))
        seen, known = torch.from_numpy(dataset.pair_mask("train")), pairs.cpu()
        offsets = torch.tensor(biases, dtype=torch.float)[columns[known[:, 0]]]
        self.offsets = (offsets * ~seen[known.unbind(1)]).to(pairs.device)
        self.pairs = words[1].nonzero() if words else known
        self.pairs_on_device = pairs = self.pairs.to(pairs.device)
        self.seen, column_of = seen[self.pairs.unbind(1)], columns[self.pairs[:, 0]]
        temperatures = calibration.temperatures if calibration else [1.0] * len(biases)
        self.columns = [
            _Column(name, members.to(pairs.device), temperatures[index])
            for index, name in enumerate(dataset.columns or [""])
            if len(members := (column_of == index).nonzero()[:, 0])
        ]

    def scores(self, embeddings: Embeddings) -> Tensor:
        """Return the scores [B, C], with the bias on unseen pairs."""
        scores = self.model.score(embeddings, self.candidates) + self.offsets
        if self.words is None:
            return scores
        attributes, objects = self.pairs_on_device.unbind(1)
        scores = self.words.scores(embeddings.extras["pooled"], scores)
        return scores.index_select(1, attributes * len(self.dataset.objects) + objects)

    def is_new(self, attribute: int = 0, object_: int = 0) -> bool | None:
        """Return whether either id is a new word's, or None where there are no new words."""
        return (attribute >= self.trained[0] or object_ >= self.trained[1]) if self.words else None

    def log_probabilities(self, scores: Tensor) -> Tensor:
        """Return the log-probabilities [B, C] of scores, each within its attribute column."""
        if not self.columns[1:]:
            return (scores / self.columns[0].temperature).log_softmax(1)
        logs = torch.zeros_like(scores)
        for column in self.columns:
            logs[:, column.members] = (scores[:, column.members] / column.temperature).log_softmax(
                1
            )
        return logs

    @torch.no_grad()
    def answers(self, batch: Embedded, choose: "AnswerMaker") -> list[Answer]:
        """Return the answer for each photo of a batch, in their order."""
        answers = [Answer(image=name_of(p), error=error, index=i) for i, p, error in batch.bad]
        step = max(_CELLS // len(self.pairs), 1)
        for start in range(0, len(batch.good), step):
            assert batch.embeddings is not None
            rows = slice(start, start + step)
            fields = choose.fields(self, embeddings := batch.embeddings.apply(itemgetter(rows)))
            extras = self._extras(embeddings) or [{} for _ in fields]
            answers += [
                Answer(image=name_of(photo), index=index, **{"extras": own, **each})
                for (index, photo), each, own in zip(batch.good[rows], fields, extras, strict=True)
            ]
        return sorted(answers, key=lambda answer: answer.index)

    def _extras(self, embeddings: Embeddings) -> list[dict[str, Any]]:
        """Return for each photo the fields that the run's callbacks add, if any do."""
        if not self.callbacks:
            return []
        scores, fields = self.scores(embeddings), {}
        probabilities = self.log_probabilities(scores).exp() if self.calibration else None
        pairs = self.pairs_on_device
        if self.words:  # A callback knows only the run's own labels.
            own = (pairs < pairs.new_tensor(self.trained)).all(1)
            pairs, scores = pairs[own], scores[:, own]
            probabilities = None if probabilities is None else probabilities[:, own]
        batch = PredictBatch(
            embeddings=embeddings,
            pairs=pairs,
            scores=scores,
            probabilities=probabilities,
        )
        for callback in self.callbacks:
            found = callback.on_predict(self.job, batch)
            for name, kind in callback.answer_fields.items():
                if name in _OWN_FIELDS or name in fields or len(found.get(name, ())) != len(scores):
                    raise UserError(
                        f"The answer field '{name}' of {type(callback).__name__} needs a name of "
                        "its own, and a value for each photo from on_predict."
                    )
                values = found[name]
                values = values.tolist() if isinstance(values, Tensor) else values
                # JSON has no NaN and no infinity.
                fields[name] = [
                    None if v in (None, math.inf, -math.inf) or v != v else kind(v) for v in values
                ]
        return _by_photo(fields)

    def predictions(
        self, places: Tensor, scores: Tensor, probabilities: Tensor | None
    ) -> list[list[Prediction]]:
        """Return each photo's predictions of the candidates `places` [B, K], with their scores."""
        names, chosen = (self.dataset.attributes, self.dataset.objects), places.cpu()
        chances: Any = [[None] * places.shape[1]] * len(places)
        if probabilities is not None and self.calibration:
            chances = probabilities.gather(1, places).tolist()
        columns = self.pairs[chosen].tolist(), scores.tolist(), self.seen[chosen].tolist(), chances
        return [
            [
                Prediction(
                    attribute=names[0][a],
                    object=names[1][o],
                    score=s,
                    seen=seen,
                    probability=p,
                    new_word=self.is_new(a, o),
                )
                for (a, o), s, seen, p in zip(*row, strict=True)
            ]
            for row in zip(*columns, strict=True)
        ]

    def labels(self, embeddings: Embeddings, probabilities: Tensor | None) -> list[dict[str, Any]]:
        """Return each photo's likeliest attributes and object, and whether it is familiar."""
        pooled = embeddings.extras["pooled"]
        if self.calibration is None:
            return [{} for _ in pooled]
        familiarity = self.calibration.familiarity
        fields = {"familiar": (familiarity.distances(pooled) <= familiarity.limit).tolist()}
        if probabilities is not None:
            by_column = {c.name: self._likeliest(probabilities, c, 0) for c in self.columns}
            fields["attribute"] = by_column[self.columns[0].name]
            fields["object"] = self._likeliest(probabilities, self.columns[0], 1)
            fields |= {"attributes": _by_photo(by_column)} if self.dataset.columns else {}
        return _by_photo(fields)

    def accepted(self, probabilities: Tensor, thresholds: Thresholds) -> NDArray[np.bool_]:
        """Return whether the pair, the attribute, the object and each later column's pass."""
        flags = []
        for column in self.columns:
            best = [self._best_label(probabilities, column, side) for side in (0, 1)]
            values = [probabilities[:, column.members].amax(1), *(each[0] for each in best)]
            labels = torch.stack([each[1] for each in best], 1).cpu().numpy()
            flags.append(thresholds.accepted(torch.stack(values, 1).cpu().numpy(), labels))
        if self.columns[0].name != (*self.dataset.columns, "")[0]:
            flags[0][:, ::2] = False  # Pairs and objects were calibrated in the run's first column.
        return np.concatenate([flags[0], *(each[:, 1:2] for each in flags[1:])], 1)

    def _best_label(self, probabilities: Tensor, own: _Column, side: int) -> tuple[Tensor, Tensor]:
        """Return the probability [B] and the id [B] of a column's likeliest attribute or object."""
        members = own.members if self.columns[1:] else slice(None)
        count = len(self.dataset.objects if side else self.dataset.attributes)
        best = marginals(probabilities[:, members], self.pairs_on_device[members, side], count).max(
            1
        )
        return best.values, best.indices

    def _likeliest(self, probabilities: Tensor, own: _Column, side: int) -> list[LabelProbability]:
        values, ids = (each.tolist() for each in self._best_label(probabilities, own, side))
        data = self.dataset
        return [
            LabelProbability(
                name=data.objects[i] if side else data.attribute_cells[i][1],
                probability=p,
                new_word=self.is_new(0, i) if side else self.is_new(i),
            )
            for p, i in zip(values, ids, strict=True)
        ]


class AnswerMaker(Protocol):
    """Turns a batch's scores into the fields of its answers."""

    def fields(self, ranker: Ranker, embeddings: Embeddings) -> list[dict[str, Any]]:
        """Return the fields of each photo's `Answer`."""


@dataclass(frozen=True)
class BestPairs:
    """Each photo's best pairs of the first attribute column."""

    count: int
    thresholds: Thresholds | None = None

    def fields(self, ranker: Ranker, embeddings: Embeddings) -> list[dict[str, Any]]:
        scores, first = ranker.scores(embeddings), ranker.columns[0].members
        probabilities = ranker.log_probabilities(scores).exp() if ranker.calibration else None
        own = scores[:, first] if ranker.columns[1:] else scores
        values, places = own.topk(min(self.count, len(first)))
        found = ranker.labels(embeddings, probabilities)
        predictions = ranker.predictions(first[places], values, probabilities)
        for each, best in zip(found, predictions, strict=True):
            each["predictions"] = best
        if self.thresholds and probabilities is not None:
            flags = ranker.accepted(probabilities, self.thresholds).tolist()
            for each, row in zip(found, flags, strict=True):
                pair, attribute, object_, *others = (flag and each["familiar"] for flag in row)
                pair &= not each["predictions"][0].new_word
                columns = dict(zip(each.get("attributes", ()), [attribute, *others], strict=False))
                each["accepted"] = Accepted(
                    pair=pair, attribute=attribute, object=object_, attributes=columns
                )
        return found


def _by_photo(fields: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
