"""The interface of scorers, which compare image and label embeddings."""

from abc import abstractmethod

import torch
from torch import Tensor

from czsl_core.parts.context import ModelPart
from czsl_core.parts.records import PAIR_PATHS, Candidates, Embeddings


class Scorer(ModelPart):
    """A part that scores image against label embeddings, in training, evaluation and prediction.

    It always works in float32. One that asks for tokens in `needs` finds them in
    `images.extras["tokens"]`, except on virtual samples that come from no single photo.
    """

    kind = "scorer"

    @abstractmethod
    def compare(self, path: str, images: Embeddings, labels: Tensor) -> Tensor:
        """Return the similarities [B, C] of images and labels on one path.

        Divided by the path's temperature, these are the logits of training.

        Args:
            path: One of `PATHS`.
            images: The photos' embeddings, of which `images[path]` is [B, W].
            labels: [C, W] shared by all photos, or [B, C, W] with each photo's own.
        """

    def prepare(self, candidates: Candidates) -> Candidates:
        """Return the candidates as `score` needs them. It runs once, and may edit `labels.pair`."""
        return candidates

    def score(self, images: Embeddings, candidates: Candidates) -> Tensor:
        """Return the scores [B, C] that rank the pairs. By default, the paths' weighted sum."""
        weighted = []
        for path, weights in self.context.paths.items():
            if weights.score:
                similarities = self.compare(path, images, candidates.labels[path])
                weighted.append(weights.score * self.spread(path, similarities, candidates))
        return torch.stack(weighted).sum(0)

    @staticmethod
    def spread(path: str, values: Tensor, candidates: Candidates) -> Tensor:
        """Expand a path's values per attribute [B, A], object [B, O] or pair to [B, C]."""
        if path in PAIR_PATHS:
            return values
        if path == "attribute":
            return values[:, candidates.pairs[:, 0]]
        return values[:, candidates.pairs[:, 1]]
