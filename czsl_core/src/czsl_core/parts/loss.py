"""Terms of the training objective."""

from abc import abstractmethod
from collections.abc import Mapping

from pydantic import Field
from torch import Tensor

from czsl_core.parts.augmenter import VirtualSamples
from czsl_core.parts.base import Part
from czsl_core.parts.records import Candidates, Embeddings, Features, Progress
from czsl_core.parts.step import Step


class Loss(Part):
    """A part that computes named loss terms in each step. The trainer weights and logs them.

    A debiaser can weight only a term that is given per sample.
    """

    kind = "loss"
    added_score_weight: float = 0.0
    """The weight of `added_scores` in the model's score. At 0, that method is not called."""

    class Options(Part.Options):
        weight: float = Field(1.0, ge=0, description="The weight of this loss. 0 turns it off.")

    @abstractmethod
    def forward(self, step: Step) -> Mapping[str, Tensor]:
        """Return the step's unweighted loss terms by name, each per sample [B] or a scalar."""

    def virtual(self, step: Step, samples: VirtualSamples) -> Mapping[str, Tensor]:
        """Return the terms on an augmenter's V samples, each [V] or a scalar. By default, none."""
        return {}

    def choose_partners(self, labels: Tensor, progress: Progress) -> Tensor | None:
        """Choose photos as `Augmenter.partners` does. `forward` finds them in `step.partners`."""
        return None

    def embed_extras(self, features: Features) -> Mapping[str, Tensor]:
        """Return named tensors [B, ...] that join the photos' `Embeddings.extras`."""
        return {}

    def added_scores(self, images: Embeddings, candidates: Candidates) -> Tensor:
        """Return scores [B, C] to add to the scorer's, from a classifier that this loss trains."""
        raise NotImplementedError

    def term_weight(self, term: str) -> float:
        """Return the weight of the named term, which is multiplied by `options.weight`."""
        return 1.0
