"""CANet's small initial weights."""

from typing import Annotated

from pydantic import Field
from torch import nn

InitStd = Annotated[
    float | None,
    Field(
        gt=0,
        description="The standard deviation of the Linears' initial weights, whose biases then "
        "start at 0. The authors use 0.001. By default, they start as in PyTorch.",
    ),
]


def initialise(network: nn.Module, std: float | None) -> None:
    """Draw each Linear's weights from N(0, std²) and zero its bias. None changes nothing."""
    for layer in network.modules():
        if std is not None and isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=std)
            nn.init.zeros_(layer.bias)
