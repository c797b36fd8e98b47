"""The projector that gives v^c, v^a or v^o, an input of Eq. 1."""

from torch import Tensor, nn

from czsl_core import mlp, start_at_zero


class Projector(nn.Module):
    """Projects a photo's global feature to one of the three features of DeFA's Eq. 1.

    It is a linear layer, a LayerNorm, a ReLU, dropout and a second linear layer. The paper has one
    each for the attribute (v^a), the object (v^o) and the pair (v^c).

    Args:
        in_width: The width D of the backbone's global feature.
        width: The width W of the output.
        hidden: The width of the hidden layer. By default, `in_width`.
        dropout: The dropout rate after the hidden layer.
        residual: Whether to add the input to the output. The last layer then starts at zero, so a
            new projector changes nothing, and `width` must equal `in_width`. Use it on CLIP.

    Example:
        >>> projector = Projector(512, 300)
        >>> projector(torch.randn(8, 512)).shape
        torch.Size([8, 300])
    """

    def __init__(
        self,
        in_width: int,
        width: int,
        hidden: int | None = None,
        dropout: float = 0.1,
        residual: bool = False,
    ) -> None:
        super().__init__()
        if residual and width != in_width:
            raise ValueError(f"A residual projector needs equal widths, not {in_width}, {width}.")
        self.residual = residual
        self.layers = mlp(in_width, hidden or in_width, width, 2, dropout, norm=True)
        if residual:
            start_at_zero(self.layers[-1])

    def forward(self, pooled: Tensor) -> Tensor:
        """Project the global features `pooled` [B, D] to [B, W]."""
        if self.residual:
            return pooled + self.layers(pooled)
        return self.layers(pooled)
