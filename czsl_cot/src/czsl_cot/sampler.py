"""Drawing a partner with the same object and, more often than not, a rare attribute: Eq. 14."""

import torch
from torch import Tensor

from czsl_core import Context


class MinoritySampler:
    """An attribute is drawn with probability ∝ 1 / count^exponent, and then one of its photos."""

    def __init__(self, context: Context, exponent: float) -> None:
        self.counts = counts = context.counts
        self.weights = torch.where(counts > 0, counts.double() ** -exponent, 0).T
        """[O, A]"""
        attributes, objects = context.train_labels.T
        self.photos = (attributes * counts.shape[1] + objects).argsort(stable=True)
        self.first = (counts.flatten().cumsum(0) - counts.flatten()).reshape(counts.shape)
        """[A, O] where each pair's photos begin in `photos`."""

    def draw(self, labels: Tensor) -> Tensor:
        """[B, 2] → [B] training photos; -1 where the object has no other attribute."""
        weights = self.weights[labels[:, 1]].scatter_(1, labels[:, :1], 0.0)
        able = weights.sum(1) > 0
        partners = torch.full((len(labels),), -1)
        if able.any():
            pair = weights[able].multinomial(1)[:, 0], labels[able, 1]
            within = (torch.rand(len(pair[0]), dtype=torch.float64) * self.counts[pair]).long()
            partners[able] = self.photos[self.first[pair] + within]
        return partners
