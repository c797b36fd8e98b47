"""Labels that are their word vectors."""

import torch
from torch import Tensor

from czsl_baselines.common.pair_network import PairNetwork
from czsl_baselines.papers import TMN
from czsl_core import Context


class WordPair(PairNetwork):
    """Embeds a pair as its two frozen word vectors side by side, [w_a; w_o]. W is 2K."""

    paper = TMN

    def __init__(self, options: PairNetwork.Options, context: Context) -> None:
        super().__init__(options, context)
        self.width = 2 * self.word_width

    def embed(self, attributes: Tensor, objects: Tensor) -> Tensor:
        return torch.cat([attributes, objects], 1)
