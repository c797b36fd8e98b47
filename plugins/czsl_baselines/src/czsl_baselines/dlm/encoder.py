"""DLM's dynamic convolution."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import nn

from czsl_baselines.common.layers import BatchNorm
from czsl_baselines.common.options import Width
from czsl_baselines.papers import DLM
from czsl_core import Context, Embeddings, Features, Needs, PrimitiveEncoder, mlp, pool_map

_GRID = 7


class DynamicConvolution(PrimitiveEncoder):
    """Embeds the last map with a 1×1 convolution whose kernel the photo's style mixes.

    The style S [B, T, channels] joins four earlier maps, each through a 1×1 convolution, on one
    grid. It is passed on as the extra "style". The kernels' shares are softmax(FFN(mean S) / τ).
    BatchNorm, ReLU, the mean over cells and a Linear follow.
    """

    paper = DLM
    gives = ("direct",)

    class Options(PrimitiveEncoder.Options):
        style_width: Width = Field(128, description="The channels that each map gives to S.")
        hidden: Width = Field(1024, description="The convolution's output channels.")
        kernels: int = Field(4, ge=2, le=64, description="The number of kernels that are mixed.")
        temperature: float = Field(34.0, gt=0, description="τ, which softens the kernels' shares.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        channels, self.last = context.backbone.channels, len(context.backbone.blocks)
        self.depths = sorted({quarter * self.last // 4 for quarter in range(4)})
        self.styles = nn.ModuleList(
            nn.Linear(channels[d], options.style_width) for d in self.depths
        )
        self.style_width = width = len(self.depths) * options.style_width
        self.shares = mlp(width, max(width // 4, 16), options.kernels, 2)
        shape = options.kernels, channels[-1], options.hidden
        self.kernels = nn.Parameter(torch.randn(shape) * (2 / channels[-1]) ** 0.5)
        self.norm, self.head = BatchNorm(options.hidden), nn.Linear(options.hidden, context.width)

    def needs(self) -> Needs:
        return Needs(depths=(*self.depths, self.last), grid=_GRID)

    def forward(self, features: Features) -> Embeddings:
        last = features.maps[self.last]
        maps = (pool_map(features.maps[depth], *last.shape[2:]) for depth in self.depths)
        pieces = [f(each.flatten(2).mT) for f, each in zip(self.styles, maps, strict=True)]
        style = torch.cat(pieces, 2)
        shares = F.softmax(self.shares(style.mean(1)) / self.options.temperature, 1)
        cells = last.flatten(2).mT @ torch.einsum("bk,kch->bch", shares, self.kernels)
        return Embeddings(
            direct=self.head(self.norm(cells).relu().mean(1)), extras={"style": style}
        )
