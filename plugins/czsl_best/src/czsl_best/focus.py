"""An encoder that predicts the attribute from the regions where the object is."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_best.statistics import Depths, depths_of, pooling_matrix, quadrants
from czsl_core import (
    Context,
    Embeddings,
    Features,
    Needs,
    PrimitiveEncoder,
    mlp,
)

_PLACE_GAIN = 4
"""The scale of the attention's position embeddings, so that they learn faster than the rest."""


class Focus(PrimitiveEncoder):
    """Encodes features as attribute and object embeddings [B, W], with object-guided attention.

    The object embedding comes from the global feature and the quadrants of the middle feature maps.
    The object's hidden features give a few queries, each of which takes a weighted mean of the
    early maps' cells. The attribute embedding comes from those means. Each cell passes through a
    small network before it is averaged, so that a red and white photo does not come out pink.

    In evaluation mode it also passes the quadrants on as `extras["appearance"]`, since they tell an
    unknown object from the training photos better than the global feature alone does.
    """

    class Options(PrimitiveEncoder.Options):
        attribute_depths: Depths = Field(
            None,
            min_length=1,
            description="The depths of the feature maps that the attribute is read from; 0 is the "
            "stem. If unset, the stem and the blocks at a quarter and a half of the backbone.",
        )
        object_depths: Depths = Field(
            None,
            description="The depths of the feature maps that join the global feature to predict "
            "the object. If unset, the blocks at a half and three quarters of the backbone.",
        )
        grid: int = Field(8, ge=1, le=64, description="Maps are pooled to this many cells a side.")
        queries: int = Field(
            4,
            ge=1,
            le=64,
            description="The number of attention queries. Each takes one weighted mean of the "
            "cells.",
        )
        attention: bool = Field(
            True, description="Whether to attend to the cells. If false, they are averaged evenly."
        )
        cell_width: int = Field(
            128, ge=1, le=4096, description="The output width of the network applied to each cell."
        )
        hidden: int = Field(
            512, ge=1, le=16384, description="The hidden width of the attribute and object heads."
        )
        dropout: float = Field(0.2, ge=0, lt=1, description="The dropout rate in both heads.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        channels, wanted = context.backbone.channels, context.embeddings
        attends = options.attention and "attribute" in wanted
        self.attribute_depths: list[int] = []
        self.object_depths: list[int] = []
        self.thing = self.object_head = self.cells = self.attention = None
        if attends or "object" in wanted:
            self.object_depths = self._depths("object_depths", (2, 3))
            inputs = context.backbone.width + 4 * sum(channels[d] for d in self.object_depths)
            self.thing = nn.Sequential(
                _Standard(inputs),
                nn.Dropout(options.dropout),
                nn.Linear(inputs, options.hidden),
                nn.LayerNorm(options.hidden),
                nn.GELU(),
                nn.Dropout(options.dropout),
            )
        if "object" in wanted:
            self.object_head = nn.Linear(options.hidden, context.width)
        if "attribute" in wanted:
            self.attribute_depths = self._depths("attribute_depths", (0, 1, 2))
            inputs, width = sum(channels[d] for d in self.attribute_depths), options.cell_width
            self.cells = nn.Sequential(_Standard(inputs), nn.Linear(inputs, width), nn.GELU())
            self.attention = _Attention(options) if attends else None
            means = width * (options.queries if attends else 1)
            self.attribute_head = mlp(
                means, options.hidden, context.width, 2, options.dropout, norm=True
            )

    def needs(self) -> Needs:
        depths = sorted({*self.attribute_depths, *self.object_depths})
        return Needs(depths=tuple(depths), grid=self.options.grid)

    def forward(self, features: Features) -> Embeddings:
        thing = attribute = object_ = None
        corners = [quadrants(features.maps[d]).flatten(1) for d in self.object_depths]
        if self.thing is not None:
            thing = self.thing(torch.cat([features.pooled, *corners], 1))
        if self.object_head is not None:
            object_ = self.object_head(thing)
        if self.cells is not None:
            grid = self.options.grid
            rows = torch.cat([_cells(features.maps[d], grid) for d in self.attribute_depths], 2)
            cells = self.cells(rows.flatten(0, 1)).unflatten(0, rows.shape[:2])
            means = cells.mean(1) if self.attention is None else self.attention(cells, thing)
            attribute = self.attribute_head(means)
        extras = {}
        if corners and not self.training:
            extras["appearance"] = torch.cat([F.normalize(each.float()) for each in corners], 1)
        return Embeddings(attribute=attribute, object=object_, extras=extras)

    def _depths(self, option: str, quarters: tuple[int, ...]) -> list[int]:
        given = getattr(self.options, option)
        return depths_of(self.context.backbone, given, quarters, f"encoder.focus.{option}")


class _Attention(nn.Module):
    """Pools cells [B, N, D] to [B, Q · D] with Q queries made from object features [B, H]."""

    def __init__(self, options: Focus.Options) -> None:
        super().__init__()
        width = options.cell_width
        self.queries = nn.Linear(options.hidden, options.queries * width)
        self.key = nn.Linear(width, width, bias=False)
        self.places = nn.Parameter(0.02 * torch.randn(options.grid**2, width))

    def forward(self, cells: Tensor, thing: Tensor) -> Tensor:
        width = cells.shape[2]
        queries = self.queries(thing).unflatten(1, (-1, width))
        # Apply the key projection to the few queries instead of the many cells.
        logits = queries @ self.key.weight @ cells.mT + _PLACE_GAIN * queries @ self.places.T
        return ((logits / width**0.5).softmax(2) @ cells).flatten(1)


class _Standard(nn.BatchNorm1d):
    """Batch norm without affine parameters.

    A batch of one row has no variance, so it is normalised with the running statistics.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width, affine=False)

    def forward(self, input: Tensor) -> Tensor:
        if self.training and len(input) == 1:
            return F.batch_norm(input, self.running_mean, self.running_var, eps=self.eps)
        return super().forward(input)


def _cells(cells: Tensor, side: int) -> Tensor:
    """Pool a map [B, D, H, W] to rows [B, side², D]. A smaller map's cells are repeated."""
    rows = cells.flatten(2).mT
    return rows if cells.shape[2:] == (side, side) else pooling_matrix(cells, side).T @ rows
