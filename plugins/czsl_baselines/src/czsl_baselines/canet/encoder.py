"""CANet's image heads."""

from pydantic import Field
from torch import nn

from czsl_baselines.canet.initialisation import InitStd, initialise
from czsl_baselines.common.options import Dropout, Width
from czsl_baselines.papers import CANET
from czsl_core import Context, Embeddings, Features, Head, PrimitiveEncoder


class SmallStartHeads(PrimitiveEncoder):
    """One MLP per path, from the global feature [B, D] to [B, W], whose weights may start small.

    Beside labels from a text tower, the heads start as the backbone's projection instead.
    """

    paper = CANET
    gives = ("direct", "attribute", "object")

    class Options(PrimitiveEncoder.Options):
        hidden: Width = Field(512, description="The width of the hidden layer.")
        dropout: Dropout = Field(0.5, description="The dropout rate after the hidden layer.")
        init_std: InitStd = None

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        paths = [path for path in self.gives if path in context.embeddings]
        self.heads = nn.ModuleDict(
            {path: Head(context, options.hidden, dropout=options.dropout) for path in paths}
        )
        if not context.aligned:
            initialise(self.heads, options.init_std)

    def forward(self, features: Features) -> Embeddings:
        return Embeddings(**{path: head(features.pooled) for path, head in self.heads.items()})
