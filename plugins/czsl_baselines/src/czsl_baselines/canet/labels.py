"""CANet's label embeddings, which start from noise."""

import torch
from pydantic import Field
from torch import Tensor

from czsl_baselines.canet.initialisation import InitStd, initialise
from czsl_baselines.common.options import Dropout, Width
from czsl_baselines.common.pair_network import look_up
from czsl_baselines.papers import CANET
from czsl_core import Context, LabelEncoder, WordTable, WordVectors, mlp


class VectorMlp(LabelEncoder):
    """Learns a vector w [W] per primitive, from noise. A pair is ReLU(MLP([w_a; w_o]))."""

    paper = CANET

    class Options(LabelEncoder.Options):
        width: Width = Field(300, description="The joint width.")
        hidden: Width = Field(600, description="The hidden width of the pairs' MLP.")
        dropout: Dropout = Field(0.5, description="The dropout rate after the hidden layer.")
        init_std: InitStd = None

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.width = width = options.width
        attributes, objects = (0.01 * torch.randn(count, width) for count in context.counts.shape)
        self.words = WordTable(WordVectors(attributes=attributes, objects=objects), trainable=True)
        if self.embeds_pairs:
            self.network = mlp(2 * width, options.hidden, width, 2, options.dropout, norm=True)
            initialise(self.network, options.init_std)

    def primitives(self) -> tuple[Tensor, Tensor]:
        return self.words.attributes, self.words.objects

    def pairs(self, pairs: Tensor) -> Tensor:
        return self.network(torch.cat(look_up(self.words, pairs), 1)).relu()
