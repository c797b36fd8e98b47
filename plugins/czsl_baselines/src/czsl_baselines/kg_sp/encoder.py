"""KG-SP's deep heads."""

from pydantic import Field
from torch import nn

from czsl_baselines.common.options import Dropout, Width
from czsl_baselines.papers import KG_SP
from czsl_core import Context, Embeddings, Features, PrimitiveEncoder, mlp


class RectifiedMlp(PrimitiveEncoder):
    """Gives each primitive ReLU(MLP(x)) [B, W]. With `classifiers`, that is a three-layer head."""

    paper = KG_SP

    class Options(PrimitiveEncoder.Options):
        hidden: Width = Field(768, description="The width of the hidden layer.")
        dropout: Dropout = Field(0.5, description="The dropout rate after the hidden layer.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        shape = context.backbone.width, options.hidden, context.width, 2, options.dropout
        paths = [path for path in self.gives if path in context.embeddings]
        self.heads = nn.ModuleDict({path: mlp(*shape, norm=True) for path in paths})

    def forward(self, features: Features) -> Embeddings:
        return Embeddings(**{p: head(features.pooled).relu() for p, head in self.heads.items()})
