"""The interface of open-world feasibility filters."""

from abc import abstractmethod
from typing import ClassVar

from torch import Tensor

from czsl_core.parts.context import ModelPart


class FeasibilityFilter(ModelPart):
    """A part that rates every pair's feasibility. Unseen pairs below a threshold are not ranked.

    It is built anew for each evaluation, and is neither trained nor stored.
    """

    kind = "filter"
    uses_words: ClassVar[bool] = False
    """Whether the filter needs `context.words`."""

    @abstractmethod
    def feasibility(self) -> Tensor:
        """Return each pair's feasibility [A, O], on any device. Higher is more plausible."""
