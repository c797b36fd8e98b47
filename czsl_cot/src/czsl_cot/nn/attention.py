"""Object-guided attention, Eq. 3 to 6, with the pooling of Eq. 7."""

import torch
from torch import Tensor, nn


class GuidedAttention(nn.Module):
    """Attends to a feature map under the guidance of an embedding, and pools it (CoT, Eq. 3 to 6).

    For a map Z and a guide p, the output is the mean over the cells of Z + A ⊙ Z. The attention
    A = A_s × A_c is spatial times channel attention, both computed from U = [p, Z]. That equals
    mean(Z) + A_c ⊙ mean(A_s · Z), so neither A nor U is ever held in memory.

    Args:
        channels: The number D of the map's channels.
        guide_width: The width G of the guide. It may be 0, for attention without guidance.

    Example:
        >>> attention = GuidedAttention(64, 300)
        >>> cells, object_embeddings = torch.randn(8, 64, 7, 7), torch.randn(8, 300)
        >>> attention(cells, object_embeddings).shape
        torch.Size([8, 64])
        >>> attention.spatial_attention(cells, object_embeddings).shape
        torch.Size([8, 7, 7])
    """

    def __init__(self, channels: int, guide_width: int) -> None:
        super().__init__()
        self.channel = nn.Linear(guide_width + channels, channels)
        self.spatial = nn.Conv2d(1, 1, 3, padding=1)

    def forward(self, cells: Tensor, guide: Tensor) -> Tensor:
        """Attend to the map, and average it over its cells.

        Args:
            cells: [B, D, rows, columns] the feature map Z.
            guide: [B, G] the guide p, which in the paper is the object embedding.

        Returns:
            [B, D] the pooled features.
        """
        pooled = cells.mean((2, 3))
        channel = self.channel(torch.cat([guide, pooled], 1)).sigmoid()  # Eq. 3
        spatial = self.spatial_attention(cells, guide).flatten(1)
        attended = (spatial[:, None] @ cells.flatten(2).mT)[:, 0] / spatial.shape[1]
        return pooled + channel * attended

    def spatial_attention(self, cells: Tensor, guide: Tensor) -> Tensor:
        """Return the spatial attention A_s of Eq. 4, which the paper's Figure 5 draws.

        Args:
            cells: [B, D, rows, columns] the feature map Z.
            guide: [B, G] the guide p.

        Returns:
            [B, rows, columns] values from 0 to 1.
        """
        mean = (cells.sum(1) + guide.sum(1)[:, None, None]) / self.channel.in_features
        return self.spatial(mean[:, None])[:, 0].sigmoid()
