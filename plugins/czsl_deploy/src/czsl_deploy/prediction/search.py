"""Ranking photos for a query."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from czsl_core import Answer, Embeddings, NewWordOptions, Photos
from czsl_deploy.prediction.candidates import Pair
from czsl_deploy.prediction.photo_inputs import Listed, listed_photos
from czsl_deploy.prediction.predictor import Predictor
from czsl_deploy.prediction.query import ANY, parse_query
from czsl_deploy.prediction.ranking import AnswerMaker, Ranker
from czsl_deploy.words.new_words import NewWords


def search(
    predictor: Predictor, pair: Pair | Sequence[str], photos: Photos, options: NewWordOptions
) -> list[Answer]:
    text = pair if isinstance(pair, str) else "\t".join(pair)
    words = predictor.new_words(options)
    labels = words.vocabulary if words else predictor.job.dataset
    query = parse_query(text, labels.attributes, labels.objects)
    return _ranked(predictor, query, listed_photos(photos), words)


def _ranked(
    predictor: Predictor,
    query: Sequence[tuple[int, int]],
    photos: Sequence[Listed],
    words: NewWords | None,
) -> list[Answer]:
    """Rank photos for some pairs of ids, in which one side may be `ANY`."""
    mask = predictor.everything(words)
    columns = (words.vocabulary if words else predictor.folder.dataset).attribute_columns
    choice: AnswerMaker = EveryCandidate()
    if columns or words or any(ANY in pair for pair in query):
        # A label alone, a new word, or two columns' pairs can be judged only by probabilities.
        ranker = predictor.ranker(mask, "open", words=words)
        places = torch.arange(mask.numel(), device=predictor.runtime.device).view(mask.shape)
        first = [a for a in range(len(mask)) if not (columns and columns[a])]
        sets = [places[first if a == ANY else [a]] for a, _ in query]
        sets = [s if o == ANY else s[:, o] for s, (_, o) in zip(sets, query, strict=True)]
        choice = Matching([each.flatten() for each in sets])
    else:
        mask[:] = False
        mask[tuple(torch.tensor(query).T)] = True
        ranker = predictor.ranker(mask, "closed")
    # Folders that overlap name a file twice.
    found = {a.image or a.index: a for a in predictor.through_cache(photos, ranker, choice)}
    return sorted(
        found.values(), key=lambda a: (bool(a.error), -sum(p.score for p in a.predictions))
    )


@dataclass(frozen=True)
class EveryCandidate:
    """The scores of a few candidates, which are too few to give probabilities."""

    def fields(self, ranker: Ranker, embeddings: Embeddings) -> list[dict[str, Any]]:
        scores = ranker.scores(embeddings)
        places = torch.arange(scores.shape[1], device=scores.device).expand_as(scores)
        predictions = ranker.predictions(places, scores, None)
        found = zip(ranker.labels(embeddings, None), predictions, strict=True)
        return [each | {"predictions": own} for each, own in found]


@dataclass(frozen=True)
class Matching:
    """For each of some sets of candidates, its best pair, scored by the set's log-probability.

    Without a calibration, it keeps the pair's own score.
    """

    sets: Sequence[Tensor]

    def fields(self, ranker: Ranker, embeddings: Embeddings) -> list[dict[str, Any]]:
        scores = ranker.scores(embeddings)
        logs = ranker.log_probabilities(scores)
        best = torch.stack([each[scores[:, each].argmax(1)] for each in self.sets], 1)
        totals = torch.stack([logs[:, each].logsumexp(1) for each in self.sets], 1)
        values, probabilities = totals if ranker.calibration else scores.gather(1, best), logs.exp()
        predictions = ranker.predictions(best, values, probabilities)
        found = zip(ranker.labels(embeddings, probabilities), predictions, strict=True)
        return [each | {"predictions": own} for each, own in found]
