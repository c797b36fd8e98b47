"""Which pairs of the open world are plausible."""

from abc import abstractmethod
from typing import ClassVar

from torch import Tensor

from czsl_core.parts.base import Part


class FeasibilityFilter(Part):
    """A part that rates every pair's feasibility. Unseen pairs below a threshold are not ranked.

    It is built for an evaluation, beside the trained model. It is neither trained nor stored.
    """

    kind = "filter"
    uses_words: ClassVar[bool] = False
    """Whether the filter needs `context.words`."""

    @abstractmethod
    def feasibility(self) -> Tensor:
        """Return each pair's feasibility [A, O], on any device. Higher is more plausible."""
