"""From labels to the joint space."""

from abc import abstractmethod
from typing import ClassVar

from torch import Tensor

from czsl_core.parts.base import Part
from czsl_core.parts.records import PAIR_PATHS, LabelEmbeddings, mix


class LabelEncoder(Part):
    """Attribute and object ids → embeddings, for any pair. Its constructor sets `width`."""

    kind = "labels"
    uses_words: ClassVar[bool] = False
    """Asks for `context.words`."""
    width: int
    temperature: float = 0.05
    """Of every path that sets none."""
    aligned: bool = False
    """True where embeddings lie in the space of `backbone.project`. Heads then start there."""

    @property
    def embeds_pairs(self) -> bool:
        """Whether this run will call `pairs`. Where it will not, build nothing for it."""
        return not self.context.embeddings.isdisjoint(PAIR_PATHS)

    @abstractmethod
    def primitives(self) -> tuple[Tensor, Tensor]:
        """Every attribute [A, W] and every object [O, W]."""

    @abstractmethod
    def pairs(self, pairs: Tensor) -> Tensor:
        """Attribute and object ids [C, 2] → [C, W]."""

    def blend(self, first: Tensor, second: Tensor, share: Tensor) -> LabelEmbeddings:
        """Labels between two pairs [V, 2], `share` [V] of the way to the first → [V, W] each.

        By default the outputs are blended. Override it to blend the input vectors.
        """
        attributes, objects = self.primitives()
        return LabelEmbeddings(
            attribute=mix(attributes[first[:, 0]], attributes[second[:, 0]], share),
            object=mix(objects[first[:, 1]], objects[second[:, 1]], share),
            pair=mix(self.pairs(first), self.pairs(second), share) if self.embeds_pairs else None,
        )
