"""OADis' image side: the last map's cells, embedded one by one."""

import torch.nn.functional as F
from pydantic import Field
from torch import nn

from czsl_baselines.common.layers import BatchNorm
from czsl_baselines.common.options import Dropout, Width
from czsl_baselines.papers import OADIS
from czsl_core import Context, Embeddings, Features, Needs, PrimitiveEncoder

GRID = 7


class Cells(PrimitiveEncoder):
    """F is the last map after a 1×1 convolution, BatchNorm, ReLU and channel dropout.

    Each path is a Linear of F's mean. F [B, T, hidden] is passed on as the extra "cells".
    """

    paper = OADIS
    gives = ("direct", "attribute", "object")

    class Options(PrimitiveEncoder.Options):
        hidden: Width = Field(1024, description="The width of each cell.")
        dropout: Dropout = Field(0.35, description="The share of F's channels that is dropped.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.depth, hidden = len(context.backbone.blocks), options.hidden
        convolution = nn.Linear(context.backbone.channels[-1], hidden, bias=False)
        self.cells = nn.Sequential(convolution, BatchNorm(hidden), nn.ReLU())
        paths = [path for path in self.gives if path in context.embeddings]
        self.heads = nn.ModuleDict({path: nn.Linear(hidden, context.width) for path in paths})

    def needs(self) -> Needs:
        return Needs(depths=(self.depth,), grid=GRID)

    def forward(self, features: Features) -> Embeddings:
        cells = self.cells(features.maps[self.depth].flatten(2).mT)
        kept = cells.new_ones(len(cells), 1, cells.shape[2])
        cells = cells * F.dropout(kept, self.options.dropout, self.training)
        mean = cells.mean(1)
        embeddings = {path: head(mean) for path, head in self.heads.items()}
        return Embeddings(**embeddings, extras={"cells": cells})
