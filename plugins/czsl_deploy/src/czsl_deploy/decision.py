"""The step from a photo's probabilities to its answer, and to whether that is accepted.

This file imports only numpy, since `czsl export` copies it into the program that it writes.
"""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Marginals:
    """The probabilities of B photos, summed over pairs."""

    attribute: np.ndarray
    """[B, A], summing to 1 within each column. A column that was not asked for has zeros."""
    object: np.ndarray
    """[B, O]"""
    best_pair: np.ndarray
    """[B] the probability of the best pair."""
    familiar: np.ndarray
    """[B] whether the photo is like the training photos."""


@dataclass(frozen=True)
class Thresholds:
    """The least probability at which an answer is accepted. It is infinite where none is."""

    pair: float
    attributes: np.ndarray
    """[A] by the attribute that is predicted."""
    objects: np.ndarray
    """[O]"""

    def with_new_words(self, attributes: int, objects: int) -> "Thresholds":
        """Return the thresholds of so many labels, of which the added ones are never accepted."""
        if (attributes, objects) == (len(self.attributes), len(self.objects)):
            return self
        return Thresholds(
            pair=max(self.pair, 0.5),  # Above that, the best pair is made of the best labels.
            attributes=_padded(self.attributes, attributes),
            objects=_padded(self.objects, objects),
        )

    def of_attributes_only(self) -> "Thresholds":
        """Return thresholds at which no pair and no object is accepted."""
        return replace(self, pair=np.inf, objects=np.full_like(self.objects, np.inf))


def _padded(thresholds: np.ndarray, count: int) -> np.ndarray:
    return np.append(thresholds, np.full(count - len(thresholds), np.inf))


@dataclass(frozen=True)
class LabelDecisions:
    """The best label of one kind for each of B photos."""

    ids: np.ndarray
    probability: np.ndarray
    accepted: np.ndarray


@dataclass(frozen=True)
class Decisions:
    """The answers for B photos."""

    attributes: list[LabelDecisions]
    """For each attribute column."""
    object: LabelDecisions
    pair_accepted: np.ndarray
    """[B] whether the best pair of the first column is accepted."""


def decide(marginals: Marginals, column_of: np.ndarray, thresholds: Thresholds | None) -> Decisions:
    """Pick each column's best attribute and the best object, and say what is accepted.

    A label is accepted if the photo is familiar and the label reaches its threshold. A pair must
    reach its own, and have an accepted attribute and an accepted object.

    Args:
        marginals: The probabilities.
        column_of: [A] each attribute's column.
        thresholds: Without them, nothing is accepted.
    """
    object_ids = np.arange(marginals.object.shape[1])
    if thresholds is None:
        never = Thresholds(np.inf, np.empty(0), np.empty(0))
        thresholds = never.with_new_words(len(column_of), len(object_ids))

    def best(probabilities: np.ndarray, among: np.ndarray, least: np.ndarray) -> LabelDecisions:
        ids = among[probabilities[:, among].argmax(1)]
        probability = probabilities[np.arange(len(ids)), ids].clip(max=1)
        return LabelDecisions(ids, probability, marginals.familiar & (probability >= least[ids]))

    attributes = [
        best(marginals.attribute, np.flatnonzero(column_of == column), thresholds.attributes)
        for column in range(column_of.max() + 1)
    ]
    object_ = best(marginals.object, object_ids, thresholds.objects)
    has_accepted_labels = attributes[0].accepted & object_.accepted
    pair_accepted = has_accepted_labels & (marginals.best_pair >= thresholds.pair)
    return Decisions(attributes, object_, pair_accepted)
