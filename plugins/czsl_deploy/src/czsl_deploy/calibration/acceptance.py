"""The thresholds of `--accept P`.

An answer is accepted at the probability P, unless the held-out answers at that probability, or at
a lower one, speak against it. They speak against a whole column, or against pairs, if they are too
few or clearly less than P of them are right, and against one label if it is clearly wrong twice as
often as P allows. A refit is better than the models that gave those answers, so its labels are
accepted a step below P if the answers there still reach P.

This file imports only numpy, since `czsl export` copies it into the program that it writes.
"""

import math
from dataclasses import dataclass

import numpy as np

from czsl_deploy.calibration.held_out import HeldOutAnswers, Outcomes
from czsl_deploy.decision import Thresholds

_CHECKED_PRECISIONS = np.arange(5, 100, 5) / 100
"""Each check may refuse sound answers by chance, so they are no closer than this."""


@dataclass(frozen=True)
class _Tally:
    """A weighted count of held-out answers: of all together, or [L] of each label's."""

    answers: np.ndarray
    right: np.ndarray

    def reaches(self, precision: float) -> np.ndarray:
        return self.right >= precision * self.answers

    def is_clearly_below(self, precision: float) -> np.ndarray:
        """Return whether the share that is right is over one standard error below `precision`."""
        standard_error = np.sqrt(self.answers * precision * (1 - precision))
        return self.right < precision * self.answers - standard_error

    def is_enough_for(self, precision: float) -> np.ndarray:
        """Return whether there are so many answers that `precision` allows two mistakes."""
        return self.answers.round() >= round(2 / (1 - precision))


@dataclass(frozen=True)
class _Column:
    """The held-out answers of one attribute column, of the object, or of the pair."""

    probability: np.ndarray
    right: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, outcomes: Outcomes, weight: np.ndarray, rows: np.ndarray) -> "_Column":
        return cls(outcomes.probability[rows], outcomes.right[rows], weight[rows].astype(float))

    def tally(self, threshold: float) -> _Tally:
        weight = self.weight * (self.probability >= threshold)
        return _Tally(weight.sum(), weight[self.right].sum())

    def tally_by_label(self, threshold: float, predicted: np.ndarray, labels: int) -> _Tally:
        """Count the answers of so many labels, given the `predicted` ones [N]."""
        rows = (self.probability >= threshold) & (predicted >= 0)
        answers = np.bincount(predicted[rows], self.weight[rows], labels)
        rows &= self.right
        return _Tally(answers, np.bincount(predicted[rows], self.weight[rows], labels))

    def threshold(self, precision: float, may_be_lower: bool = False) -> float:
        """Return the threshold of all these answers, or infinity if they speak against it."""
        at_precision = self.tally(precision)
        if not at_precision.is_enough_for(precision) or at_precision.is_clearly_below(precision):
            return math.inf
        lower = precision - (1 - precision) / 2
        if may_be_lower and self.tally(lower).reaches(precision):
            return lower
        return precision

    def label_thresholds(
        self, precision: float, may_be_lower: bool, predicted: np.ndarray, labels: int
    ) -> np.ndarray:
        """Return [L] each label's threshold, or infinity if its own answers speak against it."""
        threshold = self.threshold(precision, may_be_lower)
        least_precision = max(2 * precision - 1, 0)
        own = self.tally_by_label(threshold, predicted, labels)
        return np.where(own.is_clearly_below(least_precision), math.inf, threshold)


def choose_thresholds(
    held_out: HeldOutAnswers, precision: float, column_of: np.ndarray, objects: int
) -> Thresholds:
    """Return a threshold for each label, and one for the pairs of accepted labels.

    Each is the highest of those for P and for the multiples of 0.05 below it. Otherwise a higher P,
    which leaves fewer answers to judge by, could accept what a lower one refuses.

    Args:
        held_out: The evidence.
        precision: P, the share of accepted answers that is to be right.
        column_of: [A] each attribute's column.
        objects: The number of objects.
    """
    precisions = [*_CHECKED_PRECISIONS[precision > _CHECKED_PRECISIONS].tolist(), precision]

    def by_label(outcomes: Outcomes, side: int, index: int, labels: int) -> np.ndarray:
        rows = held_out.column == index
        column = _Column.of(outcomes, held_out.weight, rows)
        is_refit = held_out.is_inherited
        if not held_out.has_labels:
            return np.full(labels, max(column.threshold(each, is_refit) for each in precisions))
        predicted = held_out.predicted[rows, side]
        found = [column.label_thresholds(each, is_refit, predicted, labels) for each in precisions]
        is_predicted = column.tally_by_label(0, predicted, labels).answers > 0
        return np.where(is_predicted, np.max(found, axis=0), math.inf)

    of_attributes = np.empty(len(column_of))
    for index in np.unique(column_of):
        is_own = column_of == index
        of_attributes[is_own] = by_label(held_out.attribute, 0, index, len(column_of))[is_own]

    pairs = _Column.of(held_out.pair, held_out.weight, held_out.column == 0)
    of_pairs = max(pairs.threshold(each) for each in precisions)
    return Thresholds(of_pairs, of_attributes, by_label(held_out.object, 1, 0, objects))
