"""DLM's dynamic convolution."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import nn

from czsl_baselines.common.layers import BatchNorm
from czsl_baselines.common.options import Width
from czsl_baselines.papers import DLM
from czsl_core import Context, Embeddings, Features, Needs, PrimitiveEncoder, pool_map

_GRID = 7


class DynamicConvolution(PrimitiveEncoder):
    """Embeds the last map with a 1×1 convolution whose kernel and bias the photo's style mixes.

    The style S [B, T, channels] joins four earlier maps, each through a 1×1 convolution, on one
    grid. It is passed on as the extra "style". The kernels' shares are softmax(FFN(mean S) / τ).
    BatchNorm, ReLU, the mean over cells and a Linear follow.
    """

    paper = DLM
    gives = ("direct",)

    class Options(PrimitiveEncoder.Options):
        style_width: Width | None = Field(
            None, description="The channels that each map gives to S. By default, its own."
        )
        hidden: Width | None = Field(
            None, description="The convolution's output channels. By default, the last map's."
        )
        kernels: int = Field(4, ge=2, le=64, description="The number of kernels that are mixed.")
        temperature: float = Field(34.0, gt=0, description="τ, which softens the kernels' shares.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        channels, self.last = context.backbone.channels, len(context.backbone.blocks)
        self.depths = sorted({quarter * self.last // 4 for quarter in range(4)})
        self.styles = nn.ModuleList(
            nn.Linear(channels[d], options.style_width or channels[d], bias=False)
            for d in self.depths
        )
        self.style_width = sum(options.style_width or channels[d] for d in self.depths)
        self.shares = _share_network(self.style_width, options.kernels)
        hidden, bound = options.hidden or channels[-1], (6 / channels[-1]) ** 0.5
        kernels = torch.empty(options.kernels, channels[-1], hidden).uniform_(-bound, bound)
        self.kernels = nn.Parameter(kernels)
        self.biases = nn.Parameter(torch.zeros(options.kernels, hidden))
        self.norm, self.head = BatchNorm(hidden), nn.Linear(hidden, context.width)

    def needs(self) -> Needs:
        return Needs(depths=(*self.depths, self.last), grid=_GRID)

    def forward(self, features: Features) -> Embeddings:
        last = features.maps[self.last]
        maps = (pool_map(features.maps[depth], *last.shape[2:]) for depth in self.depths)
        pieces = [f(each.flatten(2).mT) for f, each in zip(self.styles, maps, strict=True)]
        style = torch.cat(pieces, 2)
        shares = F.softmax(self.shares(style.mean(1)) / self.options.temperature, 1)
        cells = last.flatten(2).mT @ torch.einsum("bk,kch->bch", shares, self.kernels)
        cells = cells + (shares @ self.biases)[:, None]
        return Embeddings(
            direct=self.head(self.norm(cells).relu().mean(1)), extras={"style": style}
        )


def _share_network(width: int, kernels: int) -> nn.Sequential:
    """Return the FFN from the mean style [B, width] to the kernels' logits [B, kernels]."""
    hidden = width // 4 + 1
    first, second = nn.Linear(width, hidden, bias=False), nn.Linear(hidden, kernels)
    for layer in first, second:
        nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    nn.init.zeros_(second.bias)
    return nn.Sequential(first, nn.ReLU(), second)
