"""The interface of word sources, and a table of word vectors."""

from abc import abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from czsl_core.parts.context import ModelPart
from czsl_core.parts.records import WordVectors


class WordSource(ModelPart):
    """A part that supplies word vectors. It is called once, and the run stores the result."""

    kind = "words"

    @abstractmethod
    def vectors(self, names: Sequence[str]) -> Tensor:
        """Return the vectors [N, K] of N plain names, each from its own name alone."""


class WordTable(nn.Module):
    """One vector per attribute [A, K] and object [O, K]. They learn at `train.rates.words`."""

    def __init__(self, vectors: WordVectors, trainable: bool) -> None:
        super().__init__()
        self.attributes = nn.Parameter(vectors.attributes.clone(), requires_grad=trainable)
        """[A, K] the attributes' vectors."""
        self.objects = nn.Parameter(vectors.objects.clone(), requires_grad=trainable)
        """[O, K] the objects' vectors."""
