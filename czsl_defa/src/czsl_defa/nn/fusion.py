"""The residual fusion network, Eq. 7."""

from typing import cast

import torch.nn.functional as F
from torch import Tensor, nn

from czsl_core import mlp, start_at_zero


class FusionNetwork(nn.Module):
    """Fuses an attribute feature and an object feature into a pair feature (DeFA, Eq. 7).

    The result is α·F([v^a, v^o]) + (1 − α)·(v^a + v^o), where F is an MLP with ReLUs.

    Args:
        width: The width W of both inputs and of the output.
        hidden: The width of F's hidden layers. By default, `width`.
        layers: The number of linear layers in F.
        residual_weight: The weight of F's output, α in Eq. 7, from 0 to 1.
        zero_init: Whether F's last layer starts at zero, so that a new network gives the scaled sum
            of its inputs. This keeps the zero-shot accuracy of features such as CLIP's.

    Example:
        >>> fusion = FusionNetwork(300)
        >>> attributes, objects = torch.randn(8, 300), torch.randn(8, 300)
        >>> fusion(attributes, objects).shape
        torch.Size([8, 300])
        >>> fusion.grid(attributes, objects[:5]).shape
        torch.Size([8, 5, 300])
    """

    def __init__(
        self,
        width: int,
        hidden: int | None = None,
        layers: int = 3,
        residual_weight: float = 0.9,
        zero_init: bool = False,
    ) -> None:
        super().__init__()
        if layers < 1:
            raise ValueError(f"layers must be at least 1, not {layers}.")
        if not 0 <= residual_weight <= 1:
            raise ValueError(f"residual_weight must be from 0 to 1, not {residual_weight}.")
        if zero_init and residual_weight == 1:
            raise ValueError("zero_init needs a residual_weight below 1, or every output is zero.")
        network = mlp(2 * width, hidden or width, width, layers)
        if zero_init:
            start_at_zero(network[-1])
        self.residual_weight = residual_weight
        self.first = cast(nn.Linear, network[0])
        self.rest = network[1:]

    def forward(self, attributes: Tensor, objects: Tensor) -> Tensor:
        """Fuse each attribute feature with the object feature in the same row.

        Args:
            attributes: [B, W] the attribute features v^a.
            objects: [B, W] the object features v^o. The leading dimensions broadcast.

        Returns:
            [B, W] the pair features.
        """
        share = self.residual_weight
        # As views, the halves would get transposed gradients, which are slow to join.
        for_attribute, for_object = (half.contiguous() for half in self.first.weight.chunk(2, 1))
        left = F.linear(attributes, for_attribute, self.first.bias)
        right = F.linear(objects, for_object)
        attributes = (1 - share) * attributes
        objects = (1 - share) * objects
        if not self.rest:  # F is a single linear layer, so one broadcast addition makes the grid.
            return (share * left + attributes) + (share * right + objects)
        return (attributes + objects).add(self.rest(left + right), alpha=share)

    def grid(self, attributes: Tensor, objects: Tensor) -> Tensor:
        """Fuse every attribute feature with every object feature.

        F's first layer is W_a·v^a + W_o·v^o + b, so it runs on R + C rows, not on R × C.

        Args:
            attributes: [R, W] the attribute features.
            objects: [C, W] the object features.

        Returns:
            [R, C, W] the pair features.
        """
        return self(attributes[:, None], objects)
