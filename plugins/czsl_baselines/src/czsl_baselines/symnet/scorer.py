"""SymNet's relative moving distance."""

from functools import partial
from typing import Any, cast

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.options import Dropout, Width
from czsl_baselines.common.scoring import cosines, dots, in_chunks, product_score
from czsl_baselines.papers import SYMNET
from czsl_core import Candidates, Context, Embeddings, Scorer, mlp


class MovingDistance(Scorer):
    """Scores attribute a by r(a) = ‖T₋ₐf − f‖ − ‖T₊ₐf − f‖, where T₊ adds it and T₋ removes it.

    An object's score is the dot product of an MLP of the embedding with its label, and a pair
    path's is a cosine. They combine as in `product`.
    """

    paper = SYMNET
    brings_losses = ("symmetry",)

    class Options(Scorer.Options):
        hidden: Width = Field(768, description="The hidden width of T₊ and T₋.")
        classifier_hidden: Width = Field(
            512, description="The hidden width of the classifiers, and of T's attention."
        )
        dropout: Dropout = Field(0.5, description="The dropout rate after each hidden layer.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        width = context.width
        self.add, self.remove = _Transformation(width, options), _Transformation(width, options)
        self.object_head = mlp(width, options.classifier_hidden, width, 2, options.dropout)

    @classmethod
    def brings_paths(cls, options: Any) -> tuple[str, ...]:
        return ("attribute", "object")

    def compare(self, path: str, images: Embeddings, labels: Tensor) -> Tensor:
        if path == "attribute":
            distances = partial(self._distances, images[path][:, None])
            return in_chunks(distances, labels, len(images[path]))
        if path == "object":
            return dots(self.object_head(images[path]), labels)
        return cosines(images[path], labels)

    def score(self, images: Embeddings, candidates: Candidates) -> Tensor:
        return product_score(self, images, candidates)

    def _distances(self, images: Tensor, attributes: Tensor) -> Tensor:
        removed, added = self.remove(images, attributes), self.add(images, attributes)
        return (removed - images).norm(dim=-1) - (added - images).norm(dim=-1)


class _Transformation(nn.Module):
    """T f = MLP([f ⊙ (1 + σ(MLP(w))); w]), for images f and attributes w that broadcast."""

    def __init__(self, width: int, options: MovingDistance.Options) -> None:
        super().__init__()
        self.attention = mlp(width, options.classifier_hidden, width, 2, options.dropout)
        network = mlp(2 * width, options.hidden, width, 2, options.dropout)
        self.first, self.rest = cast(nn.Linear, network[0]), network[1:]

    def forward(self, images: Tensor, attributes: Tensor) -> Tensor:
        for_image, for_attribute = self.first.weight.chunk(2, dim=1)
        attended = images * (1 + self.attention(attributes).sigmoid())
        return self.rest(
            F.linear(attended, for_image) + F.linear(attributes, for_attribute, self.first.bias)
        )
