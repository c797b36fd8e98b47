"""Backbones on random weights, small enough to train in a test."""

import zlib
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from czsl_core.parts.backbone import Backbone, BackboneContext, Preprocessing, TextTower
from czsl_core.plugins.hooks import CONVOLUTIONAL, TEXT_TOWER


class TinyCnn(Backbone):
    """A backbone of four convolutional stages with odd widths, for 32-pixel photos."""

    traits = (CONVOLUTIONAL,)

    def __init__(self, options: Backbone.Options, context: BackboneContext) -> None:
        super().__init__(options, context)
        self.preprocessing = Preprocessing(size=context.image_size or 32)
        self.stages = nn.ModuleList(
            nn.Sequential(nn.Conv2d(i, o, 3, stride, 1, bias=False), nn.BatchNorm2d(o), nn.ReLU())
            for i, o, stride in ((3, 9, 2), (9, 13, 2), (13, 17, 1), (17, 29, 2))
        )
        for weight in self.parameters():
            if weight.dim() == 4:
                nn.init.kaiming_normal_(weight)

    @property
    def blocks(self) -> Sequence[nn.Module]:
        return list(self.stages)


class TinyVit(Backbone):
    """Four transformer blocks over a class token and 4 × 4 patches."""

    def __init__(self, options: Backbone.Options, context: BackboneContext) -> None:
        super().__init__(options, context)
        self.preprocessing = Preprocessing(size=context.image_size or 32)
        width = 22
        patch = self.preprocessing.size // 4
        self.patches = nn.Conv2d(3, width, patch, patch)
        self.positions = nn.Parameter(0.1 * torch.randn(17, width))
        self.layers = nn.ModuleList(_Block(width) for _ in range(4))
        self.norm = nn.LayerNorm(width)

    @property
    def blocks(self) -> Sequence[nn.Module]:
        return list(self.layers)

    def stem(self, pixels: Tensor) -> Tensor:
        return F.pad(self.patches(pixels).flatten(2).mT, (0, 0, 1, 0)) + self.positions

    def finish(self, state: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.norm(state)
        return tokens[:, 0], tokens

    def attention_layers(self, index: int) -> dict[str, nn.Module]:
        return dict(self.sublayer(index, "attention").named_children())


class TinyDual(TinyVit):
    """`TinyVit`, with a projection into the space of a text tower."""

    traits = (TEXT_TOWER,)

    def __init__(self, options: Backbone.Options, context: BackboneContext) -> None:
        super().__init__(options, context)
        self.tower = _Text()
        self.projection = nn.Linear(self.positions.shape[1], self.tower.width, bias=False)

    @property
    def text(self) -> TextTower:
        return self.tower

    def project(self, features: Tensor) -> Tensor:
        return self.projection(features)


class _Text(TextTower):
    width = 15
    temperature = 0.05
    context_length = 24

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(509, 19)
        self.positions = nn.Parameter(torch.randn(self.context_length, 19))
        self.block = _Block(19)
        self.projection = nn.Linear(19, self.width)

    @property
    def blocks(self) -> Sequence[nn.Module]:
        return [self.block]

    def tokenize(self, text: str) -> list[int]:
        return [zlib.crc32(word.encode()) % len(self.table.weight) for word in text.lower().split()]

    def token_vectors(self, ids: Tensor) -> Tensor:
        return self.table(ids)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.projection(self.block(vectors + self.positions[: vectors.shape[1]]).mean(1))


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        inputs = self.query(tokens), self.key(tokens), self.value(tokens)
        return self.output(F.scaled_dot_product_attention(*inputs))


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = _Attention(width)
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attention(F.layer_norm(tokens, tokens.shape[-1:]))
        return tokens + self.mlp(F.layer_norm(tokens, tokens.shape[-1:]))
