"""One embedding for both primitives."""

from torch import nn

from czsl_baselines.papers import SYMNET
from czsl_core import Context, Embeddings, Features, PrimitiveEncoder


class SharedLinear(PrimitiveEncoder):
    """Gives f = Linear(x) [B, W] as both the attribute's and the object's embedding."""

    paper = SYMNET

    def __init__(self, options: PrimitiveEncoder.Options, context: Context) -> None:
        super().__init__(options, context)
        self.linear = nn.Linear(context.backbone.width, context.width)

    def forward(self, features: Features) -> Embeddings:
        shared = self.linear(features.pooled)
        return Embeddings(attribute=shared, object=shared)
