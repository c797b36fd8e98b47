"""When a word with no photo is to win against the trained labels that it excludes.

Its evidence has four parts, whose weights a logistic regression learns from validation photos:
each trained label plays the new one in turn. docs/protocol.md has the method.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

FEWEST_LABELS = 3
_MOST_LEFT_OUT = 64
_LEAST_PROBABILITY = 0.15
"""A word never wins with a lower probability. F1 peaks near half its own value."""


@dataclass(frozen=True)
class _Words:
    """N new words beside K trained ones. Each is taken less the trained words' mean."""

    new: Tensor
    """[N, W]"""
    trained: Tensor
    """[K, W]"""
    centre: Tensor
    """[W] the mean of the validation photos' embeddings."""
    deviations: Tensor
    """[N] of those photos along each new word."""
    deviation: Tensor
    """Their mean one along the trained words."""
    standardised_similarity: Tensor
    """[K, N] the words' cosines, standardised over the trained ones."""

    @classmethod
    def of(cls, new: Tensor, trained: Tensor, photos: Tensor) -> "_Words":
        mean = trained.mean(0)
        new = new - mean
        trained = trained - mean
        cosines = F.normalize(trained, dim=1) @ F.normalize(new, dim=1).T
        return cls(
            new=new,
            trained=trained,
            centre=photos.mean(0),
            deviations=(photos @ new.T).std(0).clamp_min(1e-6),
            deviation=(photos @ trained.T).std(0).clamp_min(1e-6).mean(),
            standardised_similarity=(cosines - cosines.mean(0)) / cosines.std(0).clamp_min(1e-6),
        )

    def evidence(self, photos: Tensor, probabilities: Tensor) -> Tensor:
        """Return [B, N, 4] for unit embeddings [B, W] and the trained labels' probabilities."""
        photos = photos - self.centre
        towards_new = photos @ self.new.T
        towards_trained = (photos @ self.trained.T * probabilities).sum(1, keepdim=True)
        best = probabilities.amax(1, keepdim=True).clamp(1e-4, 1 - 1e-4)
        doubt = ((1 - best) / best).log().expand_as(towards_new)
        parts = (
            towards_new / self.deviations,
            (towards_new - towards_trained) / self.deviation,
            doubt,
            probabilities @ self.standardised_similarity,
        )
        return torch.stack(parts, 2)


@dataclass(frozen=True)
class Gate:
    words: _Words
    weights: Tensor
    """[4]"""
    cuts: Tensor
    """[N] the weighted evidence above which each word wins."""

    def margins(self, photos: Tensor, probabilities: Tensor) -> Tensor:
        """Return each word's log-odds [B, N] against the likeliest trained label."""
        return self.words.evidence(photos, probabilities) @ self.weights - self.cuts

    def to(self, device: torch.device) -> "Gate":
        words = _Words(*(each.to(device) for each in vars(self.words).values()))
        return Gate(words, self.weights.to(device), self.cuts.to(device))


def fit_gate(
    new: Tensor, trained: Tensor, photos: Tensor, log_probs: Tensor, is_true: Tensor, cost: float
) -> Gate:
    """Fit the gate of some new words, on M validation photos.

    Args:
        new: [N, W] the new words' prompts, at unit length.
        trained: [K, W] those of the trained labels. `FEWEST_LABELS` of them need photos.
        photos: [M, W] the photos' embeddings in the same space, at unit length.
        log_probs: [M, K] the trained labels' log-probabilities.
        is_true: [M, K] which labels are true of each photo.
        cost: The greatest share of the photos whose right answer each word may take.
    """
    from sklearn.linear_model import LogisticRegression  # It takes a second to import.

    counts = is_true.sum(0)
    rows = []
    targets = []
    for label in counts.argsort(descending=True, stable=True)[:_MOST_LEFT_OUT]:
        if counts[label]:
            rest = torch.arange(len(trained)) != label
            others = photos[~is_true[:, label]]
            words = _Words.of(trained[label, None], trained[rest], others)
            rows.append(words.evidence(photos, log_probs[:, rest].softmax(1))[:, 0])
            targets.append(is_true[:, label])
    fit = LogisticRegression(max_iter=1000).fit(torch.cat(rows).numpy(), torch.cat(targets).numpy())
    weights = torch.tensor(fit.coef_[0]).float()
    words = _Words.of(new, trained, photos)
    least = math.log(_LEAST_PROBABILITY / (1 - _LEAST_PROBABILITY)) - float(fit.intercept_[0])
    is_right = is_true.gather(1, log_probs.argmax(1, keepdim=True))[:, 0]
    at_risk = (words.evidence(photos, log_probs.softmax(1)) @ weights)[is_right]
    # A word's cut is the evidence of the first right answer that it may not take.
    may_take = min(int(cost * len(photos)), len(at_risk))
    strongest_first = at_risk.sort(0, descending=True).values
    cuts = torch.cat([strongest_first, torch.full((1, len(new)), least)])[may_take]
    return Gate(words, weights, cuts.clamp_min(least))
