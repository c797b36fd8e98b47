"""The interface of label encoders."""

from abc import abstractmethod
from typing import ClassVar

from torch import Tensor

from czsl_core.parts.context import ModelPart
from czsl_core.parts.records import PAIR_PATHS, LabelEmbeddings, mix


class LabelEncoder(ModelPart):
    """A part that embeds attributes, objects and any pair of them. Its constructor sets `width`."""

    kind = "labels"
    uses_words: ClassVar[bool] = False
    """Whether the encoder needs `context.words`."""
    width: int
    """W, the size of each embedding. The image embeddings get the same size."""
    temperature: float = 0.05
    """The temperature of every path that sets none."""
    aligned: bool = False
    """Whether the embeddings lie in the space of `backbone.project`, as those of CLIP's text tower
    do. An untrained `Head` then gives the backbone's own projection."""

    @property
    def embeds_pairs(self) -> bool:
        """Whether the run calls `pairs`. If it does not, layers for pairs need not be built."""
        return not self.context.embeddings.isdisjoint(PAIR_PATHS)

    @abstractmethod
    def primitives(self) -> tuple[Tensor, Tensor]:
        """Return the embeddings of all attributes [A, W] and all objects [O, W]."""

    @abstractmethod
    def pairs(self, pairs: Tensor) -> Tensor:
        """Return the embeddings [C, W] of any pairs, given as attribute and object ids [C, 2]."""

    def token_states(self, pairs: Tensor) -> Tensor:
        """Return the last T token states [C, T, K] of the prompts of any pairs [C, 2].

        By default, a pair's embedding is its only token.
        """
        return self.pairs(pairs)[:, None]

    def blend(self, first: Tensor, second: Tensor, share: Tensor) -> LabelEmbeddings:
        """Interpolate between two pairs' labels. Override it to blend inputs, not outputs.

        Args:
            first: [V, 2] attribute and object ids.
            second: [V, 2] the ids to blend them with.
            share: [V] the weight of `first`.

        Returns:
            The blended attribute, object and pair embeddings, [V, W] each.
        """
        attributes, objects = self.primitives()

        def blended(table: Tensor, side: int) -> Tensor:
            first_rows = table.index_select(0, first[:, side])
            second_rows = table.index_select(0, second[:, side])
            return mix(first_rows, second_rows, share)

        blended_attributes = blended(attributes, 0)
        blended_objects = blended(objects, 1)
        pairs = None
        if self.embeds_pairs:
            pairs = mix(self.pairs(first), self.pairs(second), share)
        return LabelEmbeddings(attribute=blended_attributes, object=blended_objects, pair=pairs)
