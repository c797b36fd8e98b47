"""The object expert (Eq. 1) and the attribute expert (Eq. 7)."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from czsl_core import start_at_zero
from czsl_cot.nn.attention import GuidedAttention


class ObjectExpert(nn.Module):
    """Embeds a photo's object from its global feature, with one linear layer (CoT, Eq. 1).

    Args:
        in_width: The width D of the backbone's global feature.
        width: The width W of the embedding.
        residual: Whether to add the input to the output. The layer then starts at zero, so a new
            expert changes nothing, and `width` must equal `in_width`. Use it on CLIP.

    Example:
        >>> ObjectExpert(512, 300)(torch.randn(8, 512)).shape
        torch.Size([8, 300])
    """

    def __init__(self, in_width: int, width: int, residual: bool = False) -> None:
        super().__init__()
        if residual and width != in_width:
            raise ValueError(f"A residual expert needs equal widths, not {in_width}, {width}.")
        self.residual = residual
        self.layers = nn.Sequential(nn.Linear(in_width, width))
        if residual:
            start_at_zero(self.layers)

    def forward(self, pooled: Tensor) -> Tensor:
        """Map the global features `pooled` [B, D] to the object embeddings p_o [B, W]."""
        if self.residual:
            return pooled + self.layers(pooled)
        return self.layers(pooled)


class AttributeExpert(nn.Module):
    """Embeds a photo's attribute from intermediate feature maps, guided by its object (CoT, Eq. 7).

    Each map goes through a `GuidedAttention` of its own, and one linear layer reads the results.

    Args:
        channels: The number of channels of each map. The paper reads a low, a middle and a high
            one, such as ResNet-18's first three stages.
        width: The width W of the embedding.
        guide_width: The width G of the guide. By default, `width`.

    Example:
        >>> expert = AttributeExpert([64, 128], 300)
        >>> maps = [torch.randn(8, 64, 14, 14), torch.randn(8, 128, 7, 7)]
        >>> object_embeddings = torch.randn(8, 300)
        >>> expert(maps, object_embeddings).shape
        torch.Size([8, 300])
    """

    def __init__(self, channels: Sequence[int], width: int, guide_width: int | None = None) -> None:
        super().__init__()
        if not channels:
            raise ValueError("channels must list at least one feature map.")
        if guide_width is None:
            guide_width = width
        self.attentions = nn.ModuleList(GuidedAttention(each, guide_width) for each in channels)
        self.layer = nn.Linear(sum(channels), width)

    def forward(self, maps: Sequence[Tensor], guide: Tensor) -> Tensor:
        """Embed the attribute.

        Args:
            maps: One map [B, channels, rows, columns] for each entry of `channels`, in that order.
                Reshape a ViT's patch tokens to this layout.
            guide: [B, G] the object embeddings p_o.

        Returns:
            [B, W] the attribute embeddings p_a.
        """
        attentions = cast(Sequence[GuidedAttention], self.attentions)
        return attribute_embedding(maps, guide, attentions, self.layer)


def attribute_embedding(
    maps: Sequence[Tensor], guide: Tensor, attentions: Sequence[GuidedAttention], layer: nn.Module
) -> Tensor:
    """Compute what `AttributeExpert` does, with layers that you hold yourself (CoT, Eq. 7).

    Args:
        maps: The feature maps, each [B, channels, rows, columns].
        guide: [B, G] the object embeddings p_o.
        attentions: One for each map. If there are none, the maps are only averaged.
        layer: E_a in Eq. 7, from the channels of all maps together to W.

    Returns:
        [B, W] the attribute embeddings p_a.

    Example:
        >>> maps, guide = [torch.randn(8, 64, 7, 7)], torch.randn(8, 300)
        >>> layer = torch.nn.Linear(64, 300)
        >>> attribute_embedding(maps, guide, [GuidedAttention(64, 300)], layer).shape
        torch.Size([8, 300])
    """
    if not attentions:
        pooled = [cells.mean((2, 3)) for cells in maps]
    elif len(maps) == len(attentions):
        pooled = [attend(cells, guide) for attend, cells in zip(attentions, maps, strict=True)]
    else:
        raise ValueError(f"The expert reads {len(attentions)} feature maps, not {len(maps)}.")
    return layer(torch.cat(pooled, 1))
