"""Sampling of partners that have the same object and, preferably, a rare attribute (Eq. 14)."""

import torch
from torch import Tensor


class MinoritySampler:
    """Draws for each photo a partner with the same object and another attribute (CoT, Eq. 14).

    The attribute is drawn with probability ∝ 1 / count^exponent, where count is the number of its
    training photos with that object. One of those photos is then drawn uniformly. The sampler
    works on the CPU, as a data loader does.

    Args:
        labels: [N, 2] the attribute id and the object id of each training photo.
        attribute_count: The number A of attributes.
        object_count: The number O of objects.
        exponent: 1 gives Eq. 14, and 0 draws all other attributes equally often.

    Example:
        >>> labels = torch.tensor([[0, 0], [1, 0], [1, 1]])
        >>> sampler = MinoritySampler(labels, attribute_count=2, object_count=2)
        >>> sampler.draw(labels)
        tensor([ 1,  0, -1])
    """

    def __init__(
        self, labels: Tensor, attribute_count: int, object_count: int, exponent: float = 1.0
    ) -> None:
        shape = attribute_count, object_count
        attributes, objects = _checked(labels, shape).unbind(1)
        pair_ids = attributes * object_count + objects
        counts = torch.bincount(pair_ids, minlength=attribute_count * object_count)
        self._counts = counts.reshape(shape)
        self._weights = torch.where(self._counts > 0, self._counts.double() ** -exponent, 0).T
        """[O, A] the sampling weight of each attribute, for each object."""
        self._photos = pair_ids.argsort(stable=True)
        """[N] the training photos, sorted by pair."""
        self._starts = (counts.cumsum(0) - counts).reshape(shape)
        """[A, O] the index at which each pair's photos begin in `_photos`."""

    def draw(self, labels: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Draw one partner for each photo of a batch.

        Args:
            labels: [B, 2] the batch's attribute ids and object ids.
            generator: A generator on the CPU. By default, torch's global one.

        Returns:
            [B] each partner's row in the training labels, on the CPU. It is -1 where the object has
            no other attribute. Leave those photos out, since -1 would index the last row.
        """
        labels = _checked(labels, self._counts.shape)
        weights = self._weights[labels[:, 1]].scatter_(1, labels[:, :1], 0.0)
        has_partner = weights.sum(1) > 0
        partners = torch.full((len(labels),), -1)
        if not has_partner.any():
            return partners
        attributes = weights[has_partner].multinomial(1, generator=generator)[:, 0]
        objects = labels[has_partner, 1]
        fractions = torch.rand(len(attributes), dtype=torch.float64, generator=generator)
        offsets = (fractions * self._counts[attributes, objects]).long()
        partners[has_partner] = self._photos[self._starts[attributes, objects] + offsets]
        return partners


def _checked(labels: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Return `labels` as int64 on the CPU, if they are ids of `shape`'s attributes and objects."""
    if labels.dim() != 2 or labels.shape[1] != 2 or labels.is_floating_point():
        raise ValueError(
            f"labels must be integer ids of shape [photos, 2], not {labels.dtype} of shape "
            f"{list(labels.shape)}."
        )
    labels = labels.cpu().long()
    if (labels < 0).any() or (labels >= torch.tensor(shape)).any():
        raise ValueError(
            f"Each label must be an attribute id from 0 to {shape[0] - 1}, followed by an object "
            f"id from 0 to {shape[1] - 1}."
        )
    return labels
