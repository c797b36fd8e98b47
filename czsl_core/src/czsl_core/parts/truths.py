"""Masks for photos that have several true attributes."""

import torch
from torch import Tensor


def in_other_column(columns: Tensor, own: Tensor, attributes: Tensor) -> Tensor:
    """Return [B, C] whether `attributes` [C] are in another column [A] than `own` [B] is."""
    return columns[own][:, None] != columns[attributes]


def also_true(labels: Tensor, others: Tensor, attributes: Tensor, objects: Tensor | None) -> Tensor:
    """Return [B, C] whether each class is true of each photo through a further attribute.

    Args:
        labels: [B, 2] the photos' attribute and object ids.
        others: [B, K] their further true attributes, padded with -1.
        attributes: [C] each class's attribute.
        objects: [C] each class's object, if the classes are pairs.
    """
    has_attribute = torch.any(others[:, :, None] == attributes, 1)
    if objects is None:
        return has_attribute
    return has_attribute & (labels[:, 1:] == objects)
