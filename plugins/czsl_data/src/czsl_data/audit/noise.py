"""A model of labelling mistakes, which turns a classifier's scores into the odds of one.

A label is right, or has a wrong attribute, a wrong object, or both, at four unknown rates. A wrong
name is any of the others with equal probability. The rates and the scores' temperature are
those under which the given labels are likeliest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Judged:
    """B labelled photos against C candidate pairs."""

    scores: Tensor
    """[B, C] -inf for a pair that is no rival of the label."""
    mistakes: Tensor
    """[B, C] what the label has wrong if the pair is true: 0 nothing, 1 the attribute, 2 the
    object, 3 both."""
    label_probabilities: Tensor
    """[B, 4] the probability that a mistake of each kind gives just this label."""

    @classmethod
    def joined(cls, batches: Sequence["Judged"]) -> "Judged":
        return cls(
            torch.cat([batch.scores for batch in batches]),
            torch.cat([batch.mistakes for batch in batches]),
            torch.cat([batch.label_probabilities for batch in batches]),
        )

    def is_disputed(self) -> Tensor:
        """Return [B] whether the best pair is another than the label."""
        best = self.scores.argmax(1, keepdim=True)
        return self.mistakes.gather(1, best)[:, 0] > 0

    def likelihoods(self, temperature: float) -> Tensor:
        """Return the likelihood [B, 4] of the label under each kind of mistake."""
        probabilities = (self.scores / temperature).softmax(1)
        by_kind = torch.zeros_like(self.label_probabilities)
        by_kind.scatter_add_(1, self.mistakes, probabilities)
        return by_kind * self.label_probabilities


@dataclass(frozen=True)
class Noise:
    temperature: float
    rates: Tensor
    """[4]"""

    def verdicts(self, photos: Judged) -> tuple[Tensor, Tensor]:
        """Return the probability [B] that each label is wrong, and the likeliest true pair [B]."""
        priors = (self.rates * photos.label_probabilities).log().gather(1, photos.mistakes)
        logits = photos.scores.double() / self.temperature + priors
        rivals = logits.masked_fill(photos.mistakes == 0, -torch.inf)
        return (rivals.logsumexp(1) - logits.logsumexp(1)).exp(), rivals.argmax(1)


def fit_noise(photos: Judged) -> Noise:
    """Fit the rates for each temperature of a coarse grid, and then of a fine one."""

    def fit(log10_temperature: float) -> tuple[float, Noise]:
        temperature = 10**log10_temperature
        likelihoods = photos.likelihoods(temperature).double() + 1e-30
        rates = torch.tensor([0.91, 0.03, 0.03, 0.03], dtype=torch.float64)
        for _ in range(30):  # Expectation-maximisation, with one photo's worth of each kind added.
            joint = rates * likelihoods
            posteriors = joint / joint.sum(1, keepdim=True)
            rates = (posteriors.sum(0) + 1) / (len(likelihoods) + 4)
        return float((likelihoods @ rates).log().sum()), Noise(temperature, rates)

    def log_likelihood(log10_temperature: float) -> float:
        return fit(log10_temperature)[0]

    coarse = max((step / 4 for step in range(-16, 17)), key=log_likelihood)
    fine = max((coarse + step / 20 for step in range(-4, 5)), key=log_likelihood)
    return fit(fine)[1]
