"""Word vectors: where they come from, and the table in which a label encoder keeps them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from czsl_core.parts.base import Part


@dataclass(frozen=True, kw_only=True)
class WordVectors:
    attributes: Tensor
    """[A, K]"""
    objects: Tensor
    """[O, K]"""

    @property
    def width(self) -> int:
        return self.attributes.shape[1]


class WordSource(Part):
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
        self.objects = nn.Parameter(vectors.objects.clone(), requires_grad=trainable)
