from pydantic import Field
from torch import nn

from czsl_core import Context, Embeddings, Features, Head, PrimitiveEncoder


class TwoHeads(PrimitiveEncoder):
    """The global feature [B, backbone.width] → attribute and object embeddings [B, W]."""

    class Options(PrimitiveEncoder.Options):
        dropout: float = Field(0.1, ge=0, lt=1, description="Within each head.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        paths = [path for path in self.gives if path in context.embeddings]
        self.heads = nn.ModuleDict({path: Head(context, dropout=options.dropout) for path in paths})

    def forward(self, features: Features) -> Embeddings:
        return Embeddings(**{path: head(features.pooled) for path, head in self.heads.items()})
