"""ProLT's label embeddings, with separate word vectors for pairs and primitives."""

import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.options import Width
from czsl_baselines.common.pair_network import look_up
from czsl_baselines.papers import PROLT
from czsl_core import Context, LabelEncoder, WordTable


class SeparateWords(LabelEncoder):
    """A primitive is Linear(LeakyReLU(w)), and a pair FFN(LN([w_a; w_o])) on its own copy of w."""

    paper = PROLT
    uses_words = True

    class Options(LabelEncoder.Options):
        hidden: Width = Field(1024, description="The hidden width of the pairs' FFN.")
        width: Width = Field(300, description="The joint width.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        assert context.words is not None
        self.width, inputs = options.width, context.words.width
        self.words = WordTable(context.words, trainable=True)
        self.maps = nn.ModuleList(
            nn.Sequential(nn.LeakyReLU(), nn.Linear(inputs, self.width)) for _ in range(2)
        )
        tables = self.words.attributes, self.words.objects
        for path, table, layers in zip(("attribute", "object"), tables, self.maps, strict=True):
            for each in table, layers:
                each.requires_grad_(bool(context.paths[path].loss))
        if self.embeds_pairs:
            self.pair_words = WordTable(context.words, trainable=True)
            self.norm = nn.LayerNorm(2 * inputs)
            self.network = nn.Sequential(
                nn.Linear(2 * inputs, options.hidden),
                nn.LeakyReLU(),
                nn.Linear(options.hidden, self.width),
            )

    def primitives(self) -> tuple[Tensor, Tensor]:
        return self.maps[0](self.words.attributes), self.maps[1](self.words.objects)

    def pairs(self, pairs: Tensor) -> Tensor:
        return self.network(self.norm(torch.cat(look_up(self.pair_words, pairs), 1)))
