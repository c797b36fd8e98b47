"""Sampling of partners that have the same object and, preferably, a rare attribute (Eq. 14)."""

import torch
from torch import Tensor

from czsl_core import Context


class MinoritySampler:
    """Draws for each photo a training photo with the same object and another attribute.

    The attribute is drawn with probability ∝ 1 / count^exponent, where count is the number of its
    photos with that object. One of those photos is then drawn uniformly.
    """

    def __init__(self, context: Context, exponent: float) -> None:
        self.counts = counts = context.counts
        self.weights = torch.where(counts > 0, counts.double() ** -exponent, 0).T
        """The sampling weight [O, A] of each attribute, for each object."""
        attributes, objects = context.train_labels.T
        self.photos = (attributes * counts.shape[1] + objects).argsort(stable=True)
        self.first = (counts.flatten().cumsum(0) - counts.flatten()).reshape(counts.shape)
        """The index [A, O] at which each pair's photos begin in `photos`."""

    def draw(self, labels: Tensor) -> Tensor:
        """Return a partner's index in the training set [B] for each of `labels` [B, 2].

        The index is -1 where the object has no other attribute.
        """
        weights = self.weights[labels[:, 1]].scatter_(1, labels[:, :1], 0.0)
        able = weights.sum(1) > 0
        partners = torch.full((len(labels),), -1)
        if able.any():
            pair = weights[able].multinomial(1)[:, 0], labels[able, 1]
            within = (torch.rand(len(pair[0]), dtype=torch.float64) * self.counts[pair]).long()
            partners[able] = self.photos[self.first[pair] + within]
        return partners
