"""Bottleneck adapters, which fine-tune a frozen block."""

from torch import Tensor, nn

from czsl_baselines.common.tokens import channel_axis
from czsl_core import mlp, start_at_zero


class Adapter(nn.Module):
    """A bottleneck adapter, scale · W_up·ReLU(W_down·x), applied to each token [..., D].

    Its output is zero until it is trained.
    """

    def __init__(self, width: int, bottleneck: int, scale: float, dropout: float) -> None:
        super().__init__()
        self.width, self.scale = width, scale
        self.layers = mlp(width, bottleneck, width, 2, dropout)
        start_at_zero(self.layers[-1])

    def forward(self, tokens: Tensor) -> Tensor:
        return self.scale * self.layers(tokens)


class StageAdapter(Adapter):
    """A residual adapter, x + Adapter(x), applied to each cell of a block's output.

    It is for blocks without attention and MLP sublayers, such as a CNN's stages.
    """

    def forward(self, state: Tensor) -> Tensor:
        axis = channel_axis(state, self.width)
        return state + super().forward(state.movedim(axis, -1)).movedim(-1, axis)
