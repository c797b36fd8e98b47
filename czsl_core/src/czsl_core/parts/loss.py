"""Terms of the training objective."""

from abc import abstractmethod
from collections.abc import Mapping

from pydantic import Field
from torch import Tensor

from czsl_core.parts.augmenter import VirtualSamples
from czsl_core.parts.base import Part
from czsl_core.parts.step import Step


class Loss(Part):
    """A step → named terms, each per sample [B] or one number. The trainer weights and logs them.

    A debiaser can weight only a term that is given per sample.
    """

    kind = "loss"

    class Options(Part.Options):
        weight: float = Field(1.0, ge=0, description="Of its terms. 0 turns it off.")

    @abstractmethod
    def forward(self, step: Step) -> Mapping[str, Tensor]: ...

    def virtual(self, step: Step, samples: VirtualSamples) -> Mapping[str, Tensor]:
        """Its terms on an augmenter's samples, each [V] or one number. By default, none."""
        return {}

    def term_weight(self, term: str) -> float:
        """What one term is multiplied by, beside `options.weight`."""
        return 1.0
