"""Scoring photos against fixed candidate pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from czsl_core import Candidates, Embeddings, Job
from czsl_deploy.calibration.calibration import Calibration
from czsl_deploy.calibration.sketch import sum_by_label
from czsl_deploy.decision import Marginals
from czsl_deploy.words.new_words import NewWords


@dataclass(frozen=True)
class Column:
    """The candidates of one attribute column, which exclude each other."""

    index: int
    members: Tensor
    """[c] their places among all candidates."""
    temperature: float


class Ranker:
    """Scores photos against fixed candidates, each attribute column at its bias."""

    def __init__(
        self,
        job: Job,
        candidates: Candidates,
        mask: Tensor,
        biases: Sequence[float],
        calibration: Calibration | None,
        words: NewWords | None,
    ) -> None:
        """Prepare to rank some pairs.

        Args:
            job: The finished run's.
            candidates: The pairs of `mask`, encoded. With `words`, all the run's own pairs.
            mask: [A, O] the pairs to rank, new words included.
            biases: Each attribute column's bias on unseen pairs.
            calibration: Without it, there are no probabilities.
            words: Any new words. Their ids follow those of the run's own labels.
        """
        self.job = job
        self.candidates = candidates
        self.calibration = calibration
        self.words = words
        self.trained = job.dataset.vocabulary
        self.vocabulary = words.vocabulary if words else self.trained
        device = candidates.pairs.device

        encoded = candidates.pairs.cpu().numpy()
        offsets = np.array(biases, np.float32)[self.trained.column_of[encoded[:, 0]]]
        self.offsets = torch.from_numpy(offsets * ~job.dataset.is_seen(encoded)).to(device)

        self.pairs = mask.nonzero()
        self.pairs_on_device = self.pairs.to(device)
        is_seen = torch.zeros_like(mask)
        is_seen[tuple(torch.from_numpy(job.dataset.pairs["train"]).T)] = True
        self.seen = is_seen[mask]

        column_of = torch.from_numpy(self.vocabulary.column_of)[self.pairs[:, 0]]
        temperatures = calibration.temperatures if calibration else [1.0] * len(biases)
        self.columns = [
            Column(index, (column_of == index).nonzero()[:, 0].to(device), temperatures[index])
            for index in column_of.unique().tolist()
        ]
        """The columns that have a candidate. Pairs and objects are answered in the first."""

    def scores(self, embeddings: Embeddings) -> Tensor:
        """Return the scores [B, C], with the bias on unseen pairs."""
        scores = self.job.model.score(embeddings, self.candidates) + self.offsets
        if self.words is None:
            return scores
        attributes, objects = self.pairs_on_device.unbind(1)
        scores = self.words.scores(embeddings.extras["pooled"], scores)
        return scores.index_select(1, attributes * len(self.vocabulary.objects) + objects)

    def is_new(self, attribute: int = 0, object_: int = 0) -> bool | None:
        """Return whether either id is a new word's, or None where there are no new words."""
        if self.words is None:
            return None
        return attribute >= len(self.trained.attributes) or object_ >= len(self.trained.objects)

    def of_first_column(self, values: Tensor) -> Tensor:
        """Return those of the candidates' values [B, C] that are of the first column."""
        if len(self.columns) == 1:  # Indexing would copy them all.
            return values
        return values[:, self.columns[0].members]

    def log_probabilities(self, scores: Tensor) -> Tensor:
        """Return the log-probabilities [B, C] of scores, each within its attribute column."""
        if len(self.columns) == 1:
            return (scores / self.columns[0].temperature).log_softmax(1)
        log_probs = torch.zeros_like(scores)
        for column in self.columns:
            logits = scores[:, column.members] / column.temperature
            log_probs[:, column.members] = logits.log_softmax(1)
        return log_probs

    def familiar(self, embeddings: Embeddings) -> Tensor:
        """Return whether each photo [B] is like the training photos. It needs a calibration."""
        assert self.calibration is not None
        familiarity = self.calibration.familiarity
        return familiarity.distances(embeddings) <= familiarity.limit

    def marginals(self, embeddings: Embeddings, probabilities: Tensor) -> Marginals:
        """Sum the candidates' probabilities [B, C] on the device, and return the sums."""
        attributes, objects = self.vocabulary.shape
        first_column = self.of_first_column(probabilities)
        object_ids = self.pairs_on_device[self.columns[0].members, 1]
        by_attribute = sum_by_label(probabilities, self.pairs_on_device[:, 0], attributes)
        return Marginals(
            attribute=by_attribute.cpu().numpy(),
            object=sum_by_label(first_column, object_ids, objects).cpu().numpy(),
            best_pair=first_column.amax(1).cpu().numpy(),
            familiar=self.familiar(embeddings).cpu().numpy(),
        )
