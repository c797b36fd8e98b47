"""Feasibility from outside knowledge."""

import torch.nn.functional as F
from torch import Tensor

from czsl_baselines.papers import KG_SP
from czsl_core import FeasibilityFilter


class WordCosine(FeasibilityFilter):
    """Rates a pair by the cosine of its two word vectors, such as ConceptNet Numberbatch's."""

    paper = KG_SP
    uses_words = True

    def feasibility(self) -> Tensor:
        words = self.context.words
        assert words is not None
        return F.normalize(words.attributes) @ F.normalize(words.objects).T
