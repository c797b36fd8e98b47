"""DLM's pair embeddings, in which the object conditions the attribute."""

import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.options import Dropout, Width
from czsl_baselines.common.pair_network import PairNetwork
from czsl_baselines.papers import DLM
from czsl_core import Context, mlp


class ObjectConditioned(PairNetwork):
    """t = FFN([w_o; g(c(w_o) ⊙ d(w_a))]), where c, d and g are each a Linear and a ReLU."""

    paper = DLM

    class Options(PairNetwork.Options):
        hidden: Width = Field(600, description="The width of c, d, g and the FFN's hidden layer.")
        width: Width = Field(300, description="The joint width.")
        dropout: Dropout = Field(0.05, description="The dropout rate on the FFN's input.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.width, words, hidden = options.width, self.word_width, options.hidden
        self.of_object, self.of_attribute = nn.Linear(words, hidden), nn.Linear(words, hidden)
        self.of_both = nn.Linear(hidden, hidden)
        self.dropout = nn.Dropout(options.dropout)
        self.network = mlp(words + hidden, hidden, self.width, 2)

    def embed(self, attributes: Tensor, objects: Tensor) -> Tensor:
        both = self.of_object(objects).relu() * self.of_attribute(attributes).relu()
        return self.network(self.dropout(torch.cat([objects, self.of_both(both).relu()], 1)))
