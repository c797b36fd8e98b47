"""Layers that many parts are made of."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from czsl_core.parts.context import Context


def mlp(
    inputs: int, hidden: int, outputs: int, layers: int, dropout: float = 0.0, norm: bool = False
) -> nn.Sequential:
    """Return an MLP from [..., inputs] to [..., outputs].

    Args:
        inputs: The size of the input.
        hidden: The size of each hidden layer, which ends in a ReLU and dropout.
        outputs: The size of the output.
        layers: The number of linear layers. With 1, there is no hidden layer.
        dropout: The dropout rate after each hidden layer.
        norm: Put a LayerNorm before each ReLU.
    """
    modules: list[nn.Module] = []
    for _ in range(layers - 1):
        modules.append(nn.Linear(inputs, hidden))
        if norm:
            modules.append(nn.LayerNorm(hidden))
        modules += [nn.ReLU(), nn.Dropout(dropout)]
        inputs = hidden
    return nn.Sequential(*modules, nn.Linear(inputs, outputs))


def start_at_zero(layer: nn.Module) -> None:
    """Zero a layer's parameters in place, so that it outputs zero until it is trained."""
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.zero_()


def sum_rows(table: Tensor, rows: Tensor) -> Tensor:
    """Return [C, B], the sum of the rows of `table` [N, B] that each row of `rows` [C, K] lists."""
    if torch.compiler.is_exporting():  # In ONNX, the bag would be a loop over the C sums.
        return table[rows].sum(1)
    return F.embedding_bag(rows, table, mode="sum")


def pool_map(cells: Tensor, rows: int, columns: int) -> Tensor:
    """Average a map [B, C, H, W] to [B, C, rows, columns], on any device."""
    height, width = cells.shape[2:]
    if (height % rows or width % columns) and (cells.is_mps or torch.compiler.is_exporting()):
        # MPS and ONNX pool only to a grid that divides the map.
        return _shares(height, rows, cells) @ cells @ _shares(width, columns, cells).T
    return F.adaptive_avg_pool2d(cells, (rows, columns))


def _shares(size: int, count: int, like: Tensor) -> Tensor:
    """Return [count, size], the weights with which adaptive pooling averages along one side."""
    weights = []
    for index in range(count):
        span = range(index * size // count, math.ceil((index + 1) * size / count))
        weights.append([1 / len(span) if cell in span else 0.0 for cell in range(size)])
    return like.new_tensor(weights)


class Head(nn.Module):
    """An MLP from the global feature [B, backbone.width] to the joint space [B, W].

    Where labels are aligned with the backbone, it is a residual that starts at zero, followed by
    the backbone's own projection. A fresh model then has the backbone's zero-shot accuracy.

    Args:
        context: The context of the part that owns the head.
        hidden: The size of the hidden layers. By default, the backbone's width.
        layers: The number of linear layers.
        dropout: The dropout rate after each hidden layer.
        norm: Add a LayerNorm to each hidden layer.
    """

    def __init__(
        self,
        context: Context,
        hidden: int | None = None,
        layers: int = 2,
        dropout: float = 0.0,
        norm: bool = True,
    ) -> None:
        super().__init__()
        self.context = context
        width = context.backbone.width
        outputs = width if context.aligned else context.width
        self.layers = mlp(width, hidden or width, outputs, layers, dropout, norm)
        if context.aligned:
            start_at_zero(self.layers[-1])

    def forward(self, pooled: Tensor) -> Tensor:
        if self.context.aligned:
            return self.context.backbone.project(pooled + self.layers(pooled))
        return self.layers(pooled)
