"""The thresholds of `--accept P`.

A label is accepted at the probability P, unless held-out answers speak against it: those that name
it, or all those of its column, are right less often than P by over a standard error. Then its
threshold is the first of a few steps from P at which enough of its own answers reach P, and without
one it is never accepted. A pair needs both its labels accepted, and a probability of its own that
passes the same check.

This file imports only numpy, since `czsl export` copies it into the program that it writes.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from czsl_deploy.calibration.held_out import HeldOutAnswers, Outcomes
from czsl_deploy.decision import Thresholds

_STEPS = (1, 1 / 2, 1 / 4, 1 / 10)
"""A threshold is 1 less one of these shares of 1 - P: at 0.9, one of 0.9, 0.95, 0.975 and 0.99."""


def enough_answers(precision: float) -> int:
    """Return how many answers it takes to show a precision: so many that it allows two mistakes."""
    return round(2 / (1 - precision))


@dataclass(frozen=True)
class _Evidence:
    """Held-out answers of one kind."""

    probability: np.ndarray
    right: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, outcomes: Outcomes, weight: np.ndarray, rows: np.ndarray) -> "_Evidence":
        return cls(outcomes.probability[rows], outcomes.right[rows], weight[rows])

    def count(self, threshold: float) -> float:
        """Return how many answers reach a threshold. A photo counts once with its group."""
        return float(self.weight[self.probability >= threshold].sum())

    def surplus(self, threshold: float, precision: float) -> float:
        """Return how many more of those are right than the precision asks for."""
        right = self.weight[(self.probability >= threshold) & self.right].sum()
        return float(right - precision * self.count(threshold)) + 1e-6  # For rounding.

    def speaks_against(self, threshold: float, precision: float) -> bool:
        standard_error = math.sqrt(self.count(threshold) * precision * (1 - precision))
        return self.surplus(threshold, precision) < -standard_error

    def shown_threshold(self, precision: float) -> float:
        """Return the first step at which enough answers reach the precision, or infinity."""
        for share in _STEPS:
            threshold = 1 - share * (1 - precision)
            is_enough = self.count(threshold) >= enough_answers(precision)
            if is_enough and self.surplus(threshold, precision) >= 0:
                return threshold
        return math.inf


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

    def threshold(outcomes: Outcomes, in_column: np.ndarray, names_label: np.ndarray) -> float:
        own_rows = in_column & names_label if held_out.has_labels else in_column
        column = _Evidence.of(outcomes, held_out.weight, in_column)
        return _label_threshold(
            _Evidence.of(outcomes, held_out.weight, own_rows), column, precision
        )

    of_attributes = [
        threshold(held_out.attribute, held_out.column == column, predicted_attribute == attribute)
        for attribute, column in enumerate(column_of)
    ]
    of_objects = [
        threshold(held_out.object, in_first_column, predicted_object == object_)
        for object_ in range(objects)
    ]
    thresholds = Thresholds(precision, np.array(of_attributes), np.array(of_objects))
    rows = in_first_column & _has_accepted_labels(held_out, thresholds)
    pairs = _Evidence.of(held_out.pair, held_out.weight, rows)
    if pairs.speaks_against(precision, precision):
        return replace(thresholds, pair=pairs.shown_threshold(precision))
    return thresholds


def _label_threshold(own: _Evidence, column: _Evidence, precision: float) -> float:
    is_doubted = (
        len(own.weight) == 0
        or own.speaks_against(precision, precision)
        or column.count(precision) < enough_answers(precision)
        or column.speaks_against(precision, precision)
    )
    return own.shown_threshold(precision) if is_doubted else precision


def _has_accepted_labels(held_out: HeldOutAnswers, thresholds: Thresholds) -> np.ndarray:
    """Return whether each answer's attribute and object [N] both reach their thresholds."""
    attributes, objects = held_out.predicted.T
    if not held_out.has_labels:  # All labels of the first column then have one threshold.
        attributes = objects = np.zeros_like(attributes)
    least_attribute = np.append(thresholds.attributes, np.inf)[attributes]
    least_object = np.append(thresholds.objects, np.inf)[objects]
    is_attribute_accepted = held_out.attribute.probability >= least_attribute
    return is_attribute_accepted & (held_out.object.probability >= least_object)
