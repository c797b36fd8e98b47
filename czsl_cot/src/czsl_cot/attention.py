"""Object-guided attention, Eq. 3 to 6, with the pooling of Eq. 7."""

import torch
from torch import Tensor, nn


class GuidedAttention(nn.Module):
    """Attends to a feature map Z [B, D, H, W], guided by p [B, G], and pools it to [B, D].

    The output is GAP(Z + A ⊙ Z), where A = A_s × A_c is spatial times channel attention. It equals
    GAP(Z) + A_c ⊙ mean(A_s · Z), so neither A nor U = [p, Z] is ever held in memory.
    """

    def __init__(self, channels: int, guide_width: int) -> None:
        super().__init__()
        self.channel = nn.Linear(guide_width + channels, channels)
        self.spatial = nn.Conv2d(1, 1, 3, padding=1)

    def spatial_attention(self, cells: Tensor, guide: Tensor) -> Tensor:
        """Return the spatial attention A_s [B, H, W], from U's mean over its channels (Eq. 4)."""
        mean = (cells.sum(1) + guide.sum(1)[:, None, None]) / self.channel.in_features
        return self.spatial(mean[:, None])[:, 0].sigmoid()

    def forward(self, cells: Tensor, guide: Tensor) -> Tensor:
        pooled = cells.mean((2, 3))
        channel = self.channel(torch.cat([guide, pooled], 1)).sigmoid()  # Eq. 3
        spatial = self.spatial_attention(cells, guide).flatten(1)
        attended = (spatial[:, None] @ cells.flatten(2).mT)[:, 0] / spatial.shape[1]
        return pooled + channel * attended
