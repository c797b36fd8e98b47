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
        queries = self._scaled(images[path])
        labels = self._scaled(labels)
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
        scaled = LabelEmbeddings(
            attribute=self._scaled(labels.attribute),
            object=self._scaled(labels.object),
            pair=labels.pair,
        )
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
        # Candidates come first, [C, B]: their primitives' scores are then whole rows to gather.
        if not pair_queries:
            return _primitive_scores(queries, candidates).T
        pair_query = torch.stack(pair_queries).sum(0)
        if not queries:
            return (labels["direct"] @ pair_query.T).T
        return _primitive_scores(queries, candidates).addmm_(labels["direct"], pair_query.T).T

    @property
    def _is_linear(self) -> bool:
        """Whether `score` can use its fast path. A subclass's own `compare` must score too."""
        return self.options.measure != "distance" and type(self).compare is Similarity.compare

    def _scaled(self, vectors: Tensor) -> Tensor:
        if self.options.measure == "cosine":
            return F.normalize(vectors, dim=-1)
        return vectors


def _primitive_scores(queries: dict[str, Tensor], candidates: Candidates) -> Tensor:
    """Return [C, B] the summed scores of queries [B, W] on the attribute and object paths."""
    tables = []
    rows = []
    first_row = 0
    for path, ids in zip(("attribute", "object"), candidates.pairs.unbind(1), strict=True):
        if path in queries:
            tables.append(candidates.labels[path] @ queries[path].T)
            rows.append(ids + first_row)
            first_row += candidates.labels[path].shape[0]
    return sum_rows(torch.cat(tables), torch.stack(rows, 1))
