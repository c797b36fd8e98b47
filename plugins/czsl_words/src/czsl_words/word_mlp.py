"""Label embeddings from word vectors."""

from typing import cast

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_core import Context, LabelEmbeddings, LabelEncoder, WordTable, mix, mlp


class WordMlp(LabelEncoder):
    """Embeds a pair with an MLP g on its word vectors, g([w(o), w(a)]) (CoT's Eq. 10).

    A primitive's embedding is its word vector w [K].

    g's first layer is W_o·w(o) + W_a·w(a) + b, so it runs once per primitive, not once per pair.
    """

    paper = "Kim et al., Hierarchical Visual Primitive Experts for CZSL (ICCV 2023), Eq. 10"
    uses_words = True

    class Options(LabelEncoder.Options):
        hidden: int = Field(900, ge=1, le=16384, description="The width of g's hidden layers.")
        layers: int = Field(
            3, ge=1, le=16, description="The number of linear layers of g in Eq. 10."
        )
        dropout: float = Field(
            0.1, ge=0, lt=1, description="The dropout rate after each hidden layer."
        )
        train_words: bool = Field(True, description="Whether the word vectors learn.")
        width: int | None = Field(
            None,
            ge=1,
            le=16384,
            description="The joint width. If unset, the width of the word vectors. If set, a "
            "linear layer maps them to the attribute and object embeddings.",
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        assert context.words is not None
        inputs = context.words.width
        self.width = options.width or inputs
        self.words = WordTable(context.words, options.train_words)

        def to_joint(path: str) -> nn.Module:
            """Return the map from word vectors to the joint width, frozen if `path` is unused."""
            if options.width is None:
                return nn.Identity()
            return nn.Linear(inputs, self.width).requires_grad_(path in context.embeddings)

        self.attribute_map, self.object_map = to_joint("attribute"), to_joint("object")
        if self.embeds_pairs:
            g = mlp(2 * inputs, options.hidden, self.width, options.layers, options.dropout)
            self.first, self.rest = cast(nn.Linear, g[0]), g[1:]
        else:
            for path, table in (
                ("attribute", self.words.attributes),
                ("object", self.words.objects),
            ):
                table.requires_grad_(options.train_words and path in context.embeddings)

    def primitives(self) -> tuple[Tensor, Tensor]:
        return self.attribute_map(self.words.attributes), self.object_map(self.words.objects)

    def pairs(self, pairs: Tensor) -> Tensor:
        attributes, objects = self._first_layer(self.words.attributes, self.words.objects)
        # index_select, since the gradient of plain indexing sums in no fixed order on a CPU.
        return self.rest(
            attributes.index_select(0, pairs[:, 0]) + objects.index_select(0, pairs[:, 1])
        )

    def blend(self, first: Tensor, second: Tensor, share: Tensor) -> LabelEmbeddings:
        """Blend two pairs' word vectors, and pass the blend through g (CoT's Eq. 16)."""
        attribute, object_ = (
            mix(
                table.index_select(0, first[:, side]), table.index_select(0, second[:, side]), share
            )
            for side, table in enumerate((self.words.attributes, self.words.objects))
        )
        pair = None
        if self.embeds_pairs:
            from_attribute, from_object = self._first_layer(attribute, object_)
            pair = self.rest(from_attribute + from_object)
        return LabelEmbeddings(
            attribute=self.attribute_map(attribute), object=self.object_map(object_), pair=pair
        )

    def _first_layer(self, attributes: Tensor, objects: Tensor) -> tuple[Tensor, Tensor]:
        """Map word vectors [N, K], [M, K] to the two terms of g's first layer [N, H], [M, H]."""
        for_object, for_attribute = self.first.weight.chunk(2, dim=1)
        return F.linear(attributes, for_attribute, self.first.bias), F.linear(objects, for_object)
