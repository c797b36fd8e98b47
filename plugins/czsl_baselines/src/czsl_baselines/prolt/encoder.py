"""ProLT's image heads."""

from pydantic import Field
from torch import nn

from czsl_baselines.common.options import Dropout, Width
from czsl_baselines.papers import PROLT
from czsl_core import Context, Embeddings, Features, Head, PrimitiveEncoder


class WidePrimitiveHeads(PrimitiveEncoder):
    """One MLP per path, from the global feature [B, D] to [B, W]. The primitives' are wider."""

    paper = PROLT
    gives = ("direct", "attribute", "object")

    class Options(PrimitiveEncoder.Options):
        pair_hidden: Width = Field(768, description="The hidden width of the pair's head.")
        primitive_hidden: Width = Field(2048, description="The hidden width of the other two.")
        dropout: Dropout = Field(0.5, description="The dropout rate after the hidden layer.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.heads = nn.ModuleDict()
        for path in self.gives:
            if path in context.embeddings:
                hidden = options.pair_hidden if path == "direct" else options.primitive_hidden
                self.heads[path] = Head(context, hidden, dropout=options.dropout)

    def forward(self, features: Features) -> Embeddings:
        return Embeddings(**{path: head(features.pooled) for path, head in self.heads.items()})
