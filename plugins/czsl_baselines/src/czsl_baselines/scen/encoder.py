"""SCEN's two encoders on a shared trunk."""

from pydantic import Field
from torch import nn

from czsl_baselines.common.options import Dropout, Width
from czsl_baselines.papers import SCEN
from czsl_core import Context, Embeddings, Features, PrimitiveEncoder, mlp


class Siamese(PrimitiveEncoder):
    """z = MLP(x), and then h = ReLU(MLP(z)) [B, W] for each primitive."""

    paper = SCEN

    class Options(PrimitiveEncoder.Options):
        trunk_hidden: Width = Field(768, description="The hidden width of the shared MLP.")
        hidden: Width = Field(1024, description="The hidden width of each primitive's MLP.")
        dropout: Dropout = Field(0.5, description="The dropout rate after each hidden layer.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)

        def network(inputs: int, hidden: int) -> nn.Module:
            return mlp(inputs, hidden, context.width, 2, options.dropout, norm=True)

        self.trunk = network(context.backbone.width, options.trunk_hidden)
        paths = [path for path in self.gives if path in context.embeddings]
        self.heads = nn.ModuleDict({path: network(context.width, options.hidden) for path in paths})

    def forward(self, features: Features) -> Embeddings:
        shared = self.trunk(features.pooled)
        return Embeddings(**{path: head(shared).relu() for path, head in self.heads.items()})
