"""A model of labelling mistakes, which turns a classifier's scores into the odds of one.

A label is right, or has a wrong attribute, a wrong object, or both, at four unknown rates. A wrong
name is any of the others with equal chance. The rates and the scores' temperature are those
under which the given labels are likeliest.
"""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Judged:
    """B labelled photos against C candidate pairs."""

    scores: Tensor
    """[B, C] -inf for a pair that is no rival of the label."""
    slips: Tensor
    """[B, C] what the label has wrong if the pair is true: 0 nothing, 1 the attribute, 2 the
    object, 3 both."""
    chances: Tensor
    """[B, 4] the chance that a slip of each kind gives just this label."""

    def evidence(self, temperature: float) -> Tensor:
        """Return the likelihood [B, 4] of the label under each kind of slip."""
        probabilities = (self.scores / temperature).softmax(1)
        return (
            torch.zeros_like(self.chances).scatter_add_(1, self.slips, probabilities) * self.chances
        )


@dataclass(frozen=True)
class Noise:
    temperature: float
    rates: Tensor
    """[4]"""

    def verdicts(self, photos: Judged) -> tuple[Tensor, Tensor]:
        """Return the probability [B] that each label is wrong, and the likeliest true pair [B]."""
        priors = (self.rates * photos.chances).log().gather(1, photos.slips)
        logits = photos.scores.double() / self.temperature + priors
        rivals = logits.masked_fill(photos.slips == 0, -torch.inf)
        return (rivals.logsumexp(1) - logits.logsumexp(1)).exp(), rivals.argmax(1)


def fit_noise(photos: Judged) -> Noise:
    def fit(power: float) -> tuple[float, Noise]:
        evidence = photos.evidence(10**power).double() + 1e-30
        rates = torch.tensor([0.91, 0.03, 0.03, 0.03], dtype=torch.float64)
        for _ in range(30):  # Expectation-maximisation, with one photo's worth of each kind added.
            shares = rates * evidence
            rates = ((shares / shares.sum(1, keepdim=True)).sum(0) + 1) / (len(evidence) + 4)
        return float((evidence @ rates).log().sum()), Noise(10**power, rates)

    coarse = max((step / 4 for step in range(-16, 17)), key=lambda power: fit(power)[0])
    return max((fit(coarse + step / 20) for step in range(-4, 5)), key=lambda each: each[0])[1]
