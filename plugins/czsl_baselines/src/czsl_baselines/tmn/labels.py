"""Labels that are their word vectors."""

import torch
from pydantic import Field
from torch import Tensor

from czsl_baselines.common.pair_network import PairNetwork
from czsl_baselines.papers import TMN
from czsl_core import Context


class WordPair(PairNetwork):
    """Embeds a pair as its two word vectors side by side, [w_a; w_o]. W is 2K."""

    paper = TMN

    class Options(PairNetwork.Options):
        train_words: bool = Field(False, description="Whether the word vectors learn.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.words.requires_grad_(options.train_words)
        self.width = 2 * self.word_width

    def embed(self, attributes: Tensor, objects: Tensor) -> Tensor:
        return torch.cat([attributes, objects], 1)
