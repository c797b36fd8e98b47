"""TMN's gated network of modules."""

from functools import partial
from typing import cast

import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.layers import BatchNorm
from czsl_baselines.common.options import Weight, Width
from czsl_baselines.common.scoring import cosines, in_chunks
from czsl_baselines.papers import TMN
from czsl_core import Context, Embeddings, Scorer, start_at_zero


class ModularNetwork(Scorer):
    """Scores a photo with a network of modules whose wiring the label decides.

    Each path with a weight has its own network. Every photo × label goes through it.
    """

    paper = TMN

    class Options(Scorer.Options):
        layers: int = Field(3, ge=1, le=16, description="The number of layers of modules.")
        modules: int = Field(24, ge=2, le=256, description="The number of modules in a layer.")
        module_width: Width = Field(16, description="The width of each module's output.")
        gate_hidden: Width = Field(64, description="The hidden width of the gating network.")
        gate_rate: Weight = Field(
            1.0, description="The gating network's learning rate, as a multiple of the scorer's."
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        paths = [path for path, weights in context.paths.items() if weights.score or weights.loss]
        self.networks = nn.ModuleDict({path: _Network(context.width, options) for path in paths})

    def rate_factors(self) -> dict[str, float]:
        return {f"networks.{path}.gates": self.options.gate_rate for path in self.networks}

    def compare(self, path: str, images: Embeddings, labels: Tensor) -> Tensor:
        if path not in self.networks:
            return cosines(images[path], labels)
        network = partial(self.networks[path], images[path])
        return network(labels) if self.training else in_chunks(network, labels, len(images[path]))


class _Network(nn.Module):
    """M modules of width D to a layer. Biases and scales that a BatchNorm cancels are left out."""

    def __init__(self, width: int, options: ModularNetwork.Options) -> None:
        super().__init__()
        self.shape = count, inner = options.modules, options.module_width
        self.gates = nn.Sequential(
            nn.Linear(width, options.gate_hidden, bias=False),
            BatchNorm(options.gate_hidden),
            nn.ReLU(),
            nn.Linear(options.gate_hidden, ((options.layers - 1) * count + 1) * count, bias=False),
        )
        nn.init.normal_(cast(nn.Linear, self.gates[0]).weight, std=0.1)
        start_at_zero(self.gates[-1])
        self.first = nn.Sequential(
            nn.Linear(width, count * inner, bias=False), BatchNorm(count * inner), nn.ReLU()
        )
        self.layers = nn.ModuleList(_Modules(count, inner) for _ in range(options.layers - 1))
        self.last = nn.Sequential(BatchNorm(inner, affine=False), nn.Linear(inner, 1, bias=False))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        """Score images [B, W] against labels [C, W] or [B, C, W] → [B, C]."""
        count = self.shape[0]
        # A row for each module after the first layer, and one for the output: its inputs' weights.
        gates = self.gates(labels).unflatten(-1, (-1, count)).softmax(-1).split(count, -2)
        states = self.first(images).unflatten(1, self.shape)[:, None]
        for layer, weights in zip(self.layers, gates, strict=False):
            states = layer(weights @ states)
        return self.last(gates[-1] @ states)[..., 0, 0]


class _Modules(nn.Module):
    """A layer of M modules on [B, C, M, D]: each a BatchNorm, Linear, BatchNorm and ReLU."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.before, self.after = BatchNorm(count * width, affine=False), BatchNorm(count * width)
        self.weight = nn.Parameter((2 * torch.rand(count, width, width) - 1) / width**0.5)

    def forward(self, inputs: Tensor) -> Tensor:
        normalised = self.before(inputs.flatten(2)).view_as(inputs)
        outputs = torch.einsum("bcmd,mde->bcme", normalised, self.weight)
        return self.after(outputs.flatten(2)).relu().view_as(inputs)
