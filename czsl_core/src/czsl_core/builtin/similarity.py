"""The weighted sum of the paths' similarities."""

from dataclasses import replace
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from czsl_core.parts.layers import sum_rows
from czsl_core.parts.records import PAIR_PATHS, Candidates, Embeddings, LabelEmbeddings
from czsl_core.parts.scorer import Scorer


class Similarity(Scorer):
    """score(a, o) = Σ over paths of weight · measure(image embedding, label embedding).

    The two pair paths add up to one query, so that C candidates cost one matrix product.
    """

    class Options(Scorer.Options):
        measure: Literal["cosine", "dot", "distance"] = Field(
            "cosine",
            description="The similarity measure. `distance` is the negated Euclidean distance.",
        )

    def compare(self, path: str, images: Embeddings, labels: Tensor) -> Tensor:
        queries, labels = self._scaled(images[path]), self._scaled(labels)
        if self.options.measure != "distance":
            if labels.dim() == 3:
                return (labels @ queries[:, :, None])[..., 0]
            return queries @ labels.T
        if labels.dim() == 3:
            return -(labels - queries[:, None]).norm(dim=-1)
        return -torch.cdist(queries, labels)

    def prepare(self, candidates: Candidates) -> Candidates:
        if not self._is_linear or self.options.measure != "cosine":
            return candidates
        labels = candidates.labels
        if labels.pair is not None:
            labels.pair.div_(labels.pair.norm(dim=1, keepdim=True).clamp_min(1e-12))
        attribute, object_ = self._scaled(labels.attribute), self._scaled(labels.object)
        scaled = LabelEmbeddings(attribute=attribute, object=object_, pair=labels.pair)
        return replace(candidates, labels=scaled)

    def score(self, images: Embeddings, candidates: Candidates) -> Tensor:
        if not self._is_linear:
            return super().score(images, candidates)
        labels = candidates.labels
        queries = {
            path: weights.score * self._scaled(images[path])
            for path, weights in self.context.paths.items()
            if weights.score
        }
        pair_queries = [queries.pop(path) for path in PAIR_PATHS if path in queries]
        query = torch.stack(pair_queries).sum(0) if pair_queries else None
        # Candidates come first, [C, B]: their primitives' scores are then whole rows to gather.
        if not queries:
            assert query is not None
            return (labels["direct"] @ query.T).T
        table = torch.cat([labels[path] @ each.T for path, each in queries.items()])
        first_object = len(labels.attribute) if "attribute" in queries else 0
        rows = [
            candidates.pairs[:, 1] + first_object if path == "object" else candidates.pairs[:, 0]
            for path in queries
        ]
        scores = sum_rows(table, torch.stack(rows, 1))
        return (scores if query is None else scores.addmm_(labels["direct"], query.T)).T

    @property
    def _is_linear(self) -> bool:
        """Whether `score` can use its fast path. A subclass's own `compare` must score too."""
        return self.options.measure != "distance" and type(self).compare is Similarity.compare

    def _scaled(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors, dim=-1) if self.options.measure == "cosine" else vectors
