"""From embeddings to scores."""

from abc import abstractmethod

import torch
from torch import Tensor

from czsl_core.parts.base import Part
from czsl_core.parts.records import PAIR_PATHS, Candidates, Embeddings


class Scorer(Part):
    """Image and label embeddings → scores. Training, evaluation and prediction all ask it.

    It always works in float32. One that asks for tokens in `needs` finds them in
    `images.extras["tokens"]`, except on virtual samples that come from no single photo.
    """

    kind = "scorer"

    @abstractmethod
    def compare(self, path: str, images: Embeddings, labels: Tensor) -> Tensor:
        """`images[path]` [B, W] against labels [C, W], or each against its own [B, C, W] → [B, C].

        Divided by the path's temperature, these are the logits of training.
        """

    def prepare(self, candidates: Candidates) -> Candidates:
        """Work on the labels that is done once, for `score` alone. `labels.pair` may be changed."""
        return candidates

    def score(self, images: Embeddings, candidates: Candidates) -> Tensor:
        """[B, C] the scores that rank pairs. By default, the paths' weighted sum."""
        weighted = [
            weights.score * self.spread(path, self.compare(path, images, labels), candidates)
            for path, weights in self.context.paths.items()
            if weights.score
            for labels in [candidates.labels[path]]
        ]
        return torch.stack(weighted).sum(0)

    @staticmethod
    def spread(path: str, values: Tensor, candidates: Candidates) -> Tensor:
        """A path's values per attribute [B, A], object [B, O] or pair → per candidate [B, C]."""
        if path in PAIR_PATHS:
            return values
        return values[:, candidates.pairs[:, int(path == "object")]]
