"""The base class of the augmenters that mix two photos."""

from abc import abstractmethod

import torch
from pydantic import Field
from torch import Tensor
from torch.distributions import Beta

from czsl_core import Activations, Augmenter, Partners, Progress, Step, VirtualSamples


class Mixing(Augmenter):
    """Mixes each photo with one drawn uniformly from the training set, giving B samples.

    The target is the photo's label with weight λ ~ Beta(α, α), and its partner's with 1 − λ.
    """

    class Options(Augmenter.Options):
        alpha: float = Field(
            1.0,
            ge=0.01,
            le=100,
            description="α of the mixing weight λ ~ Beta(α, α). At 1, λ is uniform.",
        )
        probability: float = Field(
            1.0, gt=0, le=1, description="The probability of augmenting a step."
        )

    def partners(self, labels: Tensor, progress: Progress) -> Tensor | None:
        if torch.rand(()) >= self.options.probability:
            return None
        return torch.randint(len(self.context.train_labels), (len(labels),))

    def augment(self, step: Step, partners: Partners | None) -> list[VirtualSamples]:
        if partners is None:
            return []
        # In float32, a small α gives two gamma draws of zero, and so λ = ½ in place of 0 or 1.
        alpha = torch.tensor(self.options.alpha, dtype=torch.float64, device="cpu")
        share = Beta(alpha, alpha).sample((len(partners.rows),)).float().to(partners.rows.device)
        mixed, share = self.combine(step, partners.own_inputs, partners.inputs, share)
        samples = VirtualSamples(
            embeddings=step.embed(mixed),
            labels=step.labels[partners.rows],
            partner_labels=partners.labels,
            share=share,
        )
        return [samples]

    @abstractmethod
    def combine(
        self, step: Step, own: Activations, others: Activations, share: Tensor
    ) -> tuple[Activations, Tensor]:
        """Return the mix of `own` and `others`, and the share [B] of `own` that it really has."""
