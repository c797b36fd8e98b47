"""MAA's virtual samples and their loss, Eq. 15 and 16."""

import torch
import torch.nn.functional as F
from torch import Tensor

from czsl_core import mix


def blend(own: Tensor, partners: Tensor, share: Tensor) -> Tensor:
    """Blend each photo's embedding, or its label's, with its partner's (CoT, Eq. 15 and 16).

    Use the same `share` for the photos' embeddings and for their attributes' word vectors.

    Args:
        own: [B, ...] the photos' values.
        partners: [B, ...] the values of the partners that `MinoritySampler` drew.
        share: [B] the weight λ of `own`. The paper draws it uniformly, as `torch.rand(B)` does.

    Returns:
        [B, ...] λ·own + (1 − λ)·partners.

    Example:
        >>> blend(torch.ones(2, 1), torch.zeros(2, 1), torch.tensor([0.25, 1.0])).tolist()
        [[0.25], [1.0]]
    """
    if own.shape != partners.shape or share.shape != own.shape[:1]:
        raise ValueError(
            "blend needs two tensors of one shape, and a share for each row. The shapes are "
            f"{list(own.shape)}, {list(partners.shape)} and {list(share.shape)}."
        )
    return mix(own, partners, share)


def blend_loss(
    blended: Tensor, virtual_labels: Tensor, real_labels: Tensor, temperature: float = 0.05
) -> Tensor:
    """Rank each blend's own virtual label above the real labels (CoT, Eq. 8 and 11 on a blend).

    Args:
        blended: [B, W] the blended pair embeddings, or attribute embeddings, of photos.
        virtual_labels: [B, W] the label embedding of each, made from the blended word vectors.
        real_labels: [K, W] the embeddings of the seen pairs, or of all attributes.
        temperature: What the cosines are divided by, τ in Eq. 8 and 11.

    Returns:
        [B] the cross-entropy of each blend, among the K real labels and its virtual one.

    Example:
        >>> blend_loss(torch.randn(8, 300), torch.randn(8, 300), torch.randn(23, 300)).shape
        torch.Size([8])
    """
    blended = F.normalize(blended, dim=1)
    to_virtual = (blended * F.normalize(virtual_labels, dim=1)).sum(1, keepdim=True)
    to_real = blended @ F.normalize(real_labels, dim=1).T
    logits = torch.cat([to_virtual, to_real], 1) / temperature
    return -logits.log_softmax(1)[:, 0]
