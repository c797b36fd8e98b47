"""Turning a batch's scores into `Answer` records."""

from dataclasses import dataclass, replace
from typing import Protocol

from torch import Tensor

from czsl_core import Accepted, Answer, Embeddings, LabelProbability, Prediction
from czsl_deploy.decision import Decisions, Thresholds, decide
from czsl_deploy.prediction.ranking import Ranker

BLANK = Answer(image=None, index=0)


class AnswerMaker(Protocol):
    def answers(self, ranker: Ranker, embeddings: Embeddings) -> list[Answer]:
        """Return each photo's answer. The caller fills in its `image` and its `index`."""


@dataclass(frozen=True)
class BestPairs:
    """Each photo's best pairs of the first attribute column, and its likeliest labels."""

    count: int
    thresholds: Thresholds | None = None

    def answers(self, ranker: Ranker, embeddings: Embeddings) -> list[Answer]:
        scores = ranker.scores(embeddings)
        members = ranker.columns[0].members
        best = ranker.of_first_column(scores).topk(min(self.count, len(members)))
        if ranker.calibration is None:
            ranked = predictions(ranker, members[best.indices], best.values, None)
            return [replace(BLANK, predictions=each) for each in ranked]
        probabilities = ranker.log_probabilities(scores).exp()
        ranked = predictions(ranker, members[best.indices], best.values, probabilities)
        labelled = label_answers(ranker, embeddings, probabilities, self.thresholds)
        return [replace(a, predictions=each) for a, each in zip(labelled, ranked, strict=True)]


def predictions(
    ranker: Ranker, places: Tensor, scores: Tensor, probabilities: Tensor | None
) -> list[list[Prediction]]:
    """Return K predictions for each of B photos.

    Args:
        ranker: Has the C candidates.
        places: [B, K] the places of the predicted pairs among those.
        scores: [B, K] their scores.
        probabilities: [B, C] those of all candidates, if there are any.
    """
    vocabulary = ranker.vocabulary
    flat_places = places.cpu().flatten()
    own_probabilities: list[float | None] = [None] * len(flat_places)
    if probabilities is not None:
        own_probabilities = probabilities.gather(1, places).flatten().tolist()
    flat = [
        Prediction(
            attribute=vocabulary.attributes[attribute],
            object=vocabulary.objects[object_],
            score=score,
            seen=seen,
            probability=probability,
            new_word=ranker.is_new(attribute, object_),
        )
        for (attribute, object_), score, seen, probability in zip(
            ranker.pairs[flat_places].tolist(),
            scores.flatten().tolist(),
            ranker.seen[flat_places].tolist(),
            own_probabilities,
            strict=True,
        )
    ]
    count = places.shape[1]
    return [flat[start : start + count] for start in range(0, len(flat), count)]


def label_answers(
    ranker: Ranker, embeddings: Embeddings, probabilities: Tensor, thresholds: Thresholds | None
) -> list[Answer]:
    """Return answers that have each photo's likeliest labels, and no predictions yet.

    Args:
        ranker: Has the C candidates, and a calibration.
        embeddings: Of B photos.
        probabilities: [B, C]
        thresholds: With them, the answers say what is accepted.
    """
    marginals = ranker.marginals(embeddings, probabilities)
    decisions = decide(marginals, ranker.vocabulary.column_of, thresholds)
    return [
        _label_answer(ranker, decisions, row, familiar, marks_accepted=thresholds is not None)
        for row, familiar in enumerate(marginals.familiar.tolist())
    ]


def _label_answer(
    ranker: Ranker, decisions: Decisions, row: int, familiar: bool, marks_accepted: bool
) -> Answer:
    vocabulary = ranker.vocabulary
    attributes = {}
    is_accepted = {}
    for column in ranker.columns:
        title = vocabulary.columns[column.index]
        decision = decisions.attributes[column.index]
        attribute = int(decision.ids[row])
        attributes[title] = LabelProbability(
            name=vocabulary.cells[attribute],
            probability=float(decision.probability[row]),
            new_word=ranker.is_new(attribute=attribute),
        )
        is_accepted[title] = bool(decision.accepted[row])
    object_id = int(decisions.object.ids[row])
    object_ = LabelProbability(
        name=vocabulary.objects[object_id],
        probability=float(decisions.object.probability[row]),
        new_word=ranker.is_new(object_=object_id),
    )
    first = next(iter(attributes))
    shows_columns = bool(ranker.job.dataset.columns)
    accepted = Accepted(
        pair=bool(decisions.pair_accepted[row]),
        attribute=is_accepted[first],
        object=bool(decisions.object.accepted[row]),
        attributes=is_accepted if shows_columns else {},
    )
    return replace(
        BLANK,
        attribute=attributes[first],
        object=object_,
        attributes=attributes if shows_columns else {},
        familiar=familiar,
        accepted=accepted if marks_accepted else None,
    )
