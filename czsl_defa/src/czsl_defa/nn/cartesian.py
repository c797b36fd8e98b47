"""Cartesian feature augmentation, Eq. 12 and 15."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class CartesianPairs:
    """The labels of a grid that fuses R attribute features with C object features."""

    labels: Tensor
    """[R, C, 2] the attribute id and the object id of each cell."""
    candidates: Tensor
    """[K, 2] the distinct pairs among them, in ascending order."""
    targets: Tensor
    """[R, C] each cell's row in `candidates`."""


def cartesian_pairs(attribute_ids: Tensor, object_ids: Tensor) -> CartesianPairs:
    """Label the cells of `FusionNetwork.grid`, and list the pairs among them (DeFA, Eq. 12).

    On a GPU, finding the distinct ids makes Python wait for the device. To avoid that, give ids on
    the CPU and move the results.

    Args:
        attribute_ids: [R] the attribute of each row of the grid.
        object_ids: [C] the object of each column.

    Returns:
        The cells' labels, the candidate pairs, and each cell's target among the candidates.

    Example:
        >>> pairs = cartesian_pairs(torch.tensor([4, 1, 4]), torch.tensor([0, 2]))
        >>> pairs.candidates.tolist()
        [[1, 0], [1, 2], [4, 0], [4, 2]]
        >>> pairs.targets.tolist()
        [[2, 3], [0, 1], [2, 3]]
    """
    attributes, rows = attribute_ids.unique(return_inverse=True)
    objects, columns = object_ids.unique(return_inverse=True)
    labels = torch.cartesian_prod(attribute_ids, object_ids)
    return CartesianPairs(
        labels=labels.reshape(len(rows), len(columns), 2),
        candidates=torch.cartesian_prod(attributes, objects),
        targets=rows[:, None] * len(objects) + columns,
    )


def cartesian_loss(
    grid: Tensor,
    candidates: Tensor,
    targets: Tensor,
    temperature: float = 0.05,
    weights: Tensor | None = None,
) -> Tensor:
    """Classify each fused feature of a grid among candidate pairs (DeFA, Eq. 12 and 15).

    Args:
        grid: [R, C, W] the output of `FusionNetwork.grid`.
        candidates: [K, W] the label embeddings of the candidate pairs. Eq. 12 takes those of
            `CartesianPairs.candidates`, and Figure 2 suggests all of A × O.
        targets: [R, C] each cell's row in `candidates`.
        temperature: What the cosines are divided by, τ in Eq. 3.
        weights: [K] a weight for each candidate, such as its entry of `frequency_weights`. A cell's
            loss is multiplied by that of its target.

    Returns:
        [R, C] the weighted cross-entropy of each cell.

    Example:
        >>> pairs = cartesian_pairs(torch.tensor([4, 1, 4]), torch.tensor([0, 2]))
        >>> grid = FusionNetwork(300).grid(torch.randn(3, 300), torch.randn(2, 300))
        >>> label_embeddings = torch.randn(len(pairs.candidates), 300)
        >>> cartesian_loss(grid, label_embeddings, pairs.targets).shape
        torch.Size([3, 2])
    """
    if targets.shape != grid.shape[:-1]:
        raise ValueError(
            f"A grid of shape {list(grid.shape)} needs targets of shape {list(grid.shape[:-1])}, "
            f"not {list(targets.shape)}."
        )
    if weights is not None and weights.shape != candidates.shape[:1]:
        raise ValueError(
            f"weights needs one value for each of the {len(candidates)} candidates, and has shape "
            f"{list(weights.shape)}."
        )
    cosines = F.normalize(grid.flatten(0, -2), dim=1) @ F.normalize(candidates, dim=1).T
    losses = F.cross_entropy(cosines / temperature, targets.flatten(), reduction="none")
    losses = losses.reshape(targets.shape)
    if weights is None:
        return losses
    return weights[targets] * losses
