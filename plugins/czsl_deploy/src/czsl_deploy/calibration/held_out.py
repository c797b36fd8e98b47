"""A model's answers for photos that it did not train on.

This file imports only numpy, since `czsl export` copies it into the program that it writes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

UNRECORDED = -2
"""Stands for the predicted label of an answer that a run of format 2 stored."""


@dataclass(frozen=True)
class Outcomes:
    """One kind of answer, such as the object, for each of N rows."""

    probability: np.ndarray
    right: np.ndarray


@dataclass(frozen=True)
class HeldOutAnswers:
    """The answers for N rows. A photo has a row for each attribute column."""

    pair: Outcomes
    attribute: Outcomes
    object: Outcomes
    predicted: np.ndarray
    """[N, 2] the ids of the predicted attribute and object, or -1 for a label that is gone."""
    seen: np.ndarray
    """[N] whether the model had trained on the row's true pair."""
    weight: np.ndarray
    """[N] how many photos the row counts for."""
    column: np.ndarray
    """[N] the attribute column that was asked for."""
    is_inherited: bool = False
    """Whether a refit took these answers over from the run that it was made of."""

    @property
    def has_labels(self) -> bool:
        return not (self.predicted == UNRECORDED).any()

    def with_unseen_shares(self, shares: Sequence[float]) -> "HeldOutAnswers":
        """Return the answers with this share of each column's weight on unseen pairs."""
        weight = self.weight.copy()
        for column, share in enumerate(shares):
            seen = (self.column == column) & self.seen
            unseen = (self.column == column) & ~self.seen
            if seen.any() and unseen.any():
                total = weight[seen | unseen].sum()
                weight[seen] *= (1 - share) * total / weight[seen].sum()
                weight[unseen] *= share * total / weight[unseen].sum()
        return replace(self, weight=weight)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays under the names that files have for them."""
        kinds = self.pair, self.attribute, self.object
        return {
            "confidence": np.stack([kind.probability for kind in kinds], 1),
            "right": np.stack([kind.right for kind in kinds], 1),
            "labels": self.predicted,
            "seen": self.seen,
            "weights": self.weight,
            "columns": self.column,
            "inherited": np.array([self.is_inherited]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "HeldOutAnswers":
        pair, attribute, object_ = map(Outcomes, arrays["confidence"].T, arrays["right"].T)
        return cls(
            pair=pair,
            attribute=attribute,
            object=object_,
            predicted=arrays["labels"],
            seen=arrays["seen"],
            weight=arrays["weights"],
            column=arrays["columns"],
            is_inherited="inherited" in arrays and bool(arrays["inherited"][0]),
        )
