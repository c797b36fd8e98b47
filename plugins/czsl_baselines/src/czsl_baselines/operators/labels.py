"""Attributes as operators: a pair is its attribute's matrix times its object's vector."""

from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.papers import OPERATORS
from czsl_core import Context, LabelEncoder, WordTable


class Operators(LabelEncoder):
    """Embeds a pair as its attribute's matrix times its object's vector: g(a, o) = M_a · o.

    M_a [K, K] starts as the identity, and o [K] as the object's word vector.

    The attribute path, which the paper lacks, is scored against the attributes' word vectors.
    """

    paper = OPERATORS
    uses_words = True
    brings_losses = ("operator-rules",)

    class Options(LabelEncoder.Options):
        train_words: bool = Field(True, description="Whether the word vectors learn.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        assert context.words is not None
        self.width = context.words.width
        self.words = WordTable(context.words, options.train_words)
        if "attribute" not in context.embeddings:
            self.words.attributes.requires_grad_(False)
        if self.embeds_pairs:
            self.matrices = nn.Parameter(
                torch.eye(self.width).repeat(len(context.attributes), 1, 1)
            )
        elif "object" not in context.embeddings:
            self.words.objects.requires_grad_(False)

    def primitives(self) -> tuple[Tensor, Tensor]:
        return self.words.attributes, self.words.objects

    def pairs(self, pairs: Tensor) -> Tensor:
        return self.operate(pairs[:, 0], self.words.objects.index_select(0, pairs[:, 1]))

    def operate(self, attributes: Tensor, vectors: Tensor) -> Tensor:
        """Return M_a · v [N, K], for attribute ids [N] and vectors [N, K]."""
        return self._by_attribute(attributes, vectors, lambda matrix, rows: rows @ matrix.T)

    def undo(self, attributes: Tensor, vectors: Tensor) -> Tensor:
        """Return M_a⁻¹ · v [N, K] in float32, for attribute ids [N] and vectors [N, K]."""
        return self._by_attribute(
            attributes, vectors.float(), lambda matrix, rows: torch.linalg.solve(matrix, rows.T).T
        )

    def _by_attribute(
        self, attributes: Tensor, vectors: Tensor, act: Callable[[Tensor, Tensor], Tensor]
    ) -> Tensor:
        """Call `act(matrix, rows)` once per attribute, and return [N, K] in the input's order.

        Rows are grouped by attribute, since a matrix for each row would take N × K × K numbers.
        """
        order = attributes.argsort(stable=True)
        sizes = attributes.bincount(minlength=len(self.matrices)).tolist()
        groups = zip(
            self.matrices.unbind(), vectors.index_select(0, order).split(sizes), strict=True
        )
        done = [act(matrix, rows) for matrix, rows in groups if len(rows)]
        return torch.cat(done).index_select(0, order.argsort()) if done else vectors
