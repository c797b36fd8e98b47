"""The base class of label encoders that are one network on two frozen word vectors."""

from abc import abstractmethod
from typing import Any

from torch import Tensor

from czsl_core import Context, LabelEncoder, WordTable


class PairNetwork(LabelEncoder):
    """Embeds a pair with `embed`, and a primitive as its pair with the other kind's mean word."""

    uses_words = True

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        assert context.words is not None
        self.words, self.word_width = WordTable(context.words, False), context.words.width

    @abstractmethod
    def embed(self, attributes: Tensor, objects: Tensor) -> Tensor:
        """Map an attribute's and an object's word vectors, [N, K] each, to [N, W]."""

    def primitives(self) -> tuple[Tensor, Tensor]:
        attributes, objects = self.words.attributes, self.words.objects
        return (
            self.embed(attributes, objects.mean(0).expand_as(attributes)),
            self.embed(attributes.mean(0).expand_as(objects), objects),
        )

    def pairs(self, pairs: Tensor) -> Tensor:
        return self.embed(*look_up(self.words, pairs))


def look_up(words: WordTable, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """Return the attributes' and the objects' vectors, [C, K] each, of `pairs` [C, 2]."""
    # index_select, since the gradient of plain indexing sums in no fixed order on a CPU.
    return words.attributes.index_select(0, pairs[:, 0]), words.objects.index_select(0, pairs[:, 1])
