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
    """Plain names → vectors [N, K]. It is asked once; the run stores the answer."""

    kind = "words"

    @abstractmethod
    def vectors(self, names: Sequence[str]) -> Tensor: ...


class WordTable(nn.Module):
    """One vector per attribute [A, K] and object [O, K]. They learn at `train.rates.words`."""

    def __init__(self, vectors: WordVectors, trainable: bool) -> None:
        super().__init__()
        self.attributes = nn.Parameter(vectors.attributes.clone(), requires_grad=trainable)
        self.objects = nn.Parameter(vectors.objects.clone(), requires_grad=trainable)
