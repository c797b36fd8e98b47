"""A bottleneck that lets a frozen block learn."""

from torch import Tensor, nn

from czsl_core import mlp, start_at_zero


class Adapter(nn.Module):
    """scale · W_up·ReLU(W_down·x), on each token [..., D]. It gives zero until it is trained."""

    def __init__(self, width: int, bottleneck: int, scale: float, dropout: float) -> None:
        super().__init__()
        self.width, self.scale = width, scale
        self.layers = mlp(width, bottleneck, width, 2, dropout)
        start_at_zero(self.layers[-1])

    def forward(self, tokens: Tensor) -> Tensor:
        return self.scale * self.layers(tokens)


class StageAdapter(Adapter):
    """x + the same on each cell of x, for the output of a block that has no attention and MLP."""

    def forward(self, state: Tensor) -> Tensor:
        axis = 1 if state.dim() == 4 and state.shape[1] == self.width else -1
        return state + super().forward(state.movedim(axis, -1)).movedim(-1, axis)
