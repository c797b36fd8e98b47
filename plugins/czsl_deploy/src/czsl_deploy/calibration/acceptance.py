"""The thresholds of `--accept P`.

An answer is accepted at the probability P, unless the held-out answers at that probability speak
against it. They speak against a whole column, or against pairs, if they are too few or clearly less
than P of them are right, and against one label if it is clearly wrong twice as often as P allows.
A refit is better than the models that gave those answers, so its labels are accepted a step
below P if the answers there still reach P.

This file imports only numpy, since `czsl export` copies it into the program that it writes.
"""

import math
from dataclasses import dataclass

import numpy as np

from czsl_deploy.calibration.held_out import HeldOutAnswers, Outcomes
from czsl_deploy.decision import Thresholds


@dataclass(frozen=True)
class _Tally:
    """A weighted count of held-out answers."""

    answers: float
    right: float

    def reaches(self, precision: float) -> bool:
        return self.right >= precision * self.answers

    def is_clearly_below(self, precision: float) -> bool:
        """Return whether the share that is right is over one standard error below `precision`."""
        standard_error = math.sqrt(self.answers * precision * (1 - precision))
        return self.right < precision * self.answers - standard_error

    def is_enough_for(self, precision: float) -> bool:
        """Return whether there are so many answers that `precision` allows two mistakes."""
        return round(self.answers) >= round(2 / (1 - precision))


@dataclass(frozen=True)
class _Evidence:
    """One kind of answer, such as the object, in some of the held-out rows."""

    outcomes: Outcomes
    weight: np.ndarray
    """[N] it is 0 in the other rows."""

    def tally(self, threshold: float) -> _Tally:
        weight = self.weight * (self.outcomes.probability >= threshold)
        return _Tally(float(weight.sum()), float(weight[self.outcomes.right].sum()))

    def threshold(self, precision: float, may_be_lower: bool = False) -> float:
        """Return the threshold of all these answers, or infinity if they speak against it."""
        at_precision = self.tally(precision)
        if not at_precision.is_enough_for(precision) or at_precision.is_clearly_below(precision):
            return math.inf
        lower = precision - (1 - precision) / 2
        if may_be_lower and self.tally(lower).reaches(precision):
            return lower
        return precision


def choose_thresholds(
    held_out: HeldOutAnswers, precision: float, column_of: np.ndarray, objects: int
) -> Thresholds:
    """Return a threshold for each label, and one for the pairs of accepted labels.

    Args:
        held_out: The evidence.
        precision: P, the share of accepted answers that is to be right.
        column_of: [A] each attribute's column.
        objects: The number of objects.
    """
    predicted_attribute, predicted_object = held_out.predicted.T
    in_first_column = held_out.column == 0

    def by_label(
        evidence: _Evidence, threshold: float, predicted: np.ndarray, ids: np.ndarray
    ) -> np.ndarray:
        if not held_out.has_labels:
            return np.full(len(ids), threshold)
        own = (_Evidence(evidence.outcomes, evidence.weight * (predicted == i)) for i in ids)
        return np.array([_label_threshold(each, threshold, precision) for each in own])

    of_attributes = np.full(len(column_of), np.inf)
    for column in np.unique(column_of):
        evidence = _Evidence(held_out.attribute, held_out.weight * (held_out.column == column))
        threshold = evidence.threshold(precision, may_be_lower=held_out.is_inherited)
        ids = np.flatnonzero(column_of == column)
        of_attributes[ids] = by_label(evidence, threshold, predicted_attribute, ids)

    evidence = _Evidence(held_out.object, held_out.weight * in_first_column)
    threshold = evidence.threshold(precision, may_be_lower=held_out.is_inherited)
    of_objects = by_label(evidence, threshold, predicted_object, np.arange(objects))

    pairs = _Evidence(held_out.pair, held_out.weight * in_first_column)
    return Thresholds(pairs.threshold(precision), of_attributes, of_objects)


def _label_threshold(own: _Evidence, threshold: float, precision: float) -> float:
    """Return its column's `threshold`, or infinity if a label's own answers speak against it."""
    is_never_predicted = not own.weight.any()
    least_precision = max(2 * precision - 1, 0)
    if is_never_predicted or own.tally(threshold).is_clearly_below(least_precision):
        return math.inf
    return threshold
