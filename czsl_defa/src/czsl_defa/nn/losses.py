"""The disentanglement loss (Eq. 6) and the reconstruction loss (Eq. 8)."""

import torch.nn.functional as F
from torch import Tensor


def disentanglement_loss(
    attributes: Tensor, objects: Tensor, true_attributes: Tensor, true_objects: Tensor
) -> Tensor:
    """Penalise attribute features that resemble the object's label, and vice versa (DeFA, Eq. 6).

    Args:
        attributes: [B, W] the photos' attribute features v^a.
        objects: [B, W] their object features v^o.
        true_attributes: [B, W] the embedding T^a of each photo's attribute label.
        true_objects: [B, W] the embedding T^o of each photo's object label.

    Returns:
        [B] cos(v^a, T^o) + cos(v^o, T^a).

    Example:
        >>> red, car = torch.tensor([[1.0, 0.0]]), torch.tensor([[0.0, 1.0]])
        >>> disentanglement_loss(red, car, true_attributes=red, true_objects=car)
        tensor([0.])
    """
    attribute_leak = F.cosine_similarity(attributes, true_objects, dim=-1)
    object_leak = F.cosine_similarity(objects, true_attributes, dim=-1)
    return attribute_leak + object_leak


def disentanglement_probability_loss(
    attribute_logits: Tensor, object_logits: Tensor, attribute_ids: Tensor, object_ids: Tensor
) -> Tensor:
    """Penalise attribute features that predict the object, and vice versa (DeFA, Eq. 6, as RAPR).

    DeFA takes Eq. 6 from RAPR, whose code has softmax probabilities in place of the cosines.

    Args:
        attribute_logits: [B, A] the logits that the *object* features give the attribute labels.
        object_logits: [B, O] the logits that the *attribute* features give the object labels.
        attribute_ids: [B] each photo's true attribute.
        object_ids: [B] each photo's true object.

    Returns:
        [B] p(o | v^a) + p(a | v^o).

    Example:
        >>> ids = torch.tensor([0])
        >>> disentanglement_probability_loss(torch.zeros(1, 4), torch.zeros(1, 2), ids, ids)
        tensor([0.7500])
    """
    return _probability(object_logits, object_ids) + _probability(attribute_logits, attribute_ids)


def _probability(logits: Tensor, ids: Tensor) -> Tensor:
    return logits.softmax(1).gather(1, ids[:, None])[:, 0]


def reconstruction_loss(fused: Tensor, real: Tensor) -> Tensor:
    """Pull the fusion of a photo's attribute and object towards its pair feature (DeFA, Eq. 8).

    Args:
        fused: [B, W] what `FusionNetwork` makes of each photo's own attribute and object features.
        real: [B, W] the pair features v^c of the same photos. Detach them for a fixed target.

    Returns:
        [B] −cos(fused, real).

    Example:
        >>> reconstruction_loss(torch.tensor([[2.0, 0.0]]), torch.tensor([[1.0, 0.0]]))
        tensor([-1.])
    """
    return -F.cosine_similarity(fused, real, dim=-1)
