"""OADis' label embeddings, which are linear in the word vectors."""

import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.options import Dropout, Width
from czsl_baselines.common.pair_network import look_up
from czsl_baselines.papers import OADIS
from czsl_core import Context, LabelEncoder, WordTable


class LinearWords(LabelEncoder):
    """A primitive is Linear(dropout w), and a pair Linear(dropout [w_o; w_a]). The words learn."""

    paper = OADIS
    uses_words = True

    class Options(LabelEncoder.Options):
        width: Width = Field(300, description="The joint width.")
        dropout: Dropout = Field(0.1, description="The dropout rate on the word vectors.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        assert context.words is not None
        self.width, inputs = options.width, context.words.width
        self.words, self.dropout = WordTable(context.words, True), nn.Dropout(options.dropout)
        self.maps = nn.ModuleList(nn.Linear(inputs, self.width) for _ in range(2))
        tables = self.words.attributes, self.words.objects
        for path, table, layer in zip(("attribute", "object"), tables, self.maps, strict=True):
            layer.requires_grad_(path in context.embeddings)
            table.requires_grad_(path in context.embeddings or self.embeds_pairs)
        if self.embeds_pairs:
            self.pair_map = nn.Linear(2 * inputs, self.width)

    def primitives(self) -> tuple[Tensor, Tensor]:
        attributes, objects = self.dropout(self.words.attributes), self.dropout(self.words.objects)
        return self.maps[0](attributes), self.maps[1](objects)

    def pairs(self, pairs: Tensor) -> Tensor:
        attributes, objects = look_up(self.words, pairs)
        return self.pair_map(self.dropout(torch.cat([objects, attributes], 1)))
