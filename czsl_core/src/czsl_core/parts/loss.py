"""The interface of losses."""

from abc import abstractmethod
from collections.abc import Mapping

from pydantic import Field
from torch import Tensor

from czsl_core.parts.augmenter import VirtualSamples
from czsl_core.parts.context import ModelPart
from czsl_core.parts.partial_samples import PartialSamples
from czsl_core.parts.records import Progress
from czsl_core.parts.step import Step


class Loss(ModelPart):
    """A part that computes named loss terms in each step. The trainer weights and logs them.

    A debiaser can weight only a term that is given per sample.
    """

    kind = "loss"

    class Options(ModelPart.Options):
        weight: float = Field(1.0, ge=0, description="The weight of this loss. 0 turns it off.")
        start: float = Field(
            0.0, ge=0, lt=1, description="The fraction of the run after which the loss starts."
        )

    @property
    def starts_at(self) -> float:
        return self.options.start

    @abstractmethod
    def forward(self, step: Step) -> Mapping[str, Tensor]:
        """Return the step's unweighted loss terms by name, each per sample [B] or a scalar."""

    def virtual(self, step: Step, samples: VirtualSamples) -> Mapping[str, Tensor]:
        """Return the terms on an augmenter's V samples, each [V] or a scalar. By default, none."""
        return {}

    def partial(self, step: Step, samples: PartialSamples) -> Mapping[str, Tensor]:
        """Return the terms [V] on photos with only an attribute or an object. By default, none.

        No other method is given these photos. A sample counts as much as one of `forward`'s, but
        a debiaser does not weight it.
        """
        return {}

    def choose_partners(self, labels: Tensor, progress: Progress) -> Tensor | None:
        """Choose photos as `Augmenter.partners` does. `forward` finds them in `step.partners`."""
        return None

    def term_weight(self, term: str) -> float:
        """Return the weight of the named term, which is multiplied by `options.weight`."""
        return 1.0
