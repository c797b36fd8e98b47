"""Ranking photos for a query."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from czsl_core import Answer, Embeddings, NewWordOptions, Pair, Photos, Vocabulary
from czsl_deploy.prediction.answering import BLANK, AnswerMaker, label_answers, predictions
from czsl_deploy.prediction.photo_inputs import listed_photos
from czsl_deploy.prediction.predictor import Predictor
from czsl_deploy.prediction.query import ANY, parse_query
from czsl_deploy.prediction.ranking import Ranker


def search(
    predictor: Predictor, pair: Pair | Sequence[str], photos: Photos, options: NewWordOptions
) -> list[Answer]:
    """Return an answer for each photo: best first, and unreadable ones last.

    Args:
        predictor: The run's.
        pair: The query, as in `Run.search`.
        photos: The photos to rank.
        options: Any new words.
    """
    words = predictor.new_words(options)
    vocabulary = predictor.vocabulary(words)
    text = pair if isinstance(pair, str) else "\t".join(pair)
    query = parse_query(text, vocabulary.attributes, vocabulary.objects)
    listed = listed_photos(photos)
    maker: AnswerMaker
    if len(vocabulary.columns) > 1 or words or any(ANY in each for each in query):
        # A label alone, a new word, or two columns' pairs can be judged only by probabilities.
        ranker = predictor.ranker(predictor.everything(words), "open", words=words)
        device = predictor.runtime.device
        maker = Matching([_matching_pairs(vocabulary, *each).to(device) for each in query])
    else:
        mask = torch.zeros(vocabulary.shape, dtype=torch.bool)
        mask[tuple(torch.tensor(query).T)] = True
        ranker = predictor.ranker(mask, "closed")
        maker = EveryCandidate()
    answers = predictor.through_cache(listed, ranker, maker)
    # Folders that overlap name a file twice.
    distinct = {answer.image or answer.index: answer for answer in answers}
    return sorted(distinct.values(), key=_rank)


def _rank(answer: Answer) -> tuple[bool, float]:
    return bool(answer.error), -sum(each.score for each in answer.predictions)


def _matching_pairs(vocabulary: Vocabulary, attribute: int, object_: int) -> Tensor:
    """Return the places, among all pairs, of those that match. Either id may be `ANY`."""
    attributes, objects = vocabulary.shape
    places = torch.arange(attributes * objects).view(attributes, objects)
    if attribute == ANY:
        return places[torch.from_numpy(vocabulary.attribute_ids(0)), object_]
    if object_ == ANY:
        return places[attribute]
    return places[attribute, [object_]]


@dataclass(frozen=True)
class EveryCandidate:
    """The scores of a few candidates, which are too few to give probabilities."""

    def answers(self, ranker: Ranker, embeddings: Embeddings) -> list[Answer]:
        scores = ranker.scores(embeddings)
        places = torch.arange(scores.shape[1], device=scores.device).expand_as(scores)
        ranked = predictions(ranker, places, scores, None)
        familiar: list[bool | None] = [None] * len(ranked)
        if ranker.calibration:
            familiar = ranker.familiar(embeddings).tolist()
        return [
            replace(BLANK, predictions=each, familiar=is_familiar)
            for each, is_familiar in zip(ranked, familiar, strict=True)
        ]


@dataclass(frozen=True)
class Matching:
    """For each of some sets of candidates, its best pair, scored by the set's log-probability.

    Without a calibration, it keeps the pair's own score.
    """

    sets: Sequence[Tensor]

    def answers(self, ranker: Ranker, embeddings: Embeddings) -> list[Answer]:
        scores = ranker.scores(embeddings)
        best = torch.stack([each[scores[:, each].argmax(1)] for each in self.sets], 1)
        if ranker.calibration is None:
            ranked = predictions(ranker, best, scores.gather(1, best), None)
            return [replace(BLANK, predictions=each) for each in ranked]
        log_probs = ranker.log_probabilities(scores)
        totals = torch.stack([log_probs[:, each].logsumexp(1) for each in self.sets], 1)
        probabilities = log_probs.exp()
        ranked = predictions(ranker, best, totals, probabilities)
        labelled = label_answers(ranker, embeddings, probabilities, None)
        return [replace(a, predictions=each) for a, each in zip(labelled, ranked, strict=True)]
