from collections.abc import Callable

from pydantic import Field
from torch import Tensor

from czsl_core import Adaptation, Candidates, Embeddings


class Centring(Adaptation):
    """Scores [B, C] → the same, less a share of each pair's mean score in the stream so far."""

    class Options(Adaptation.Options):
        share: float = Field(0.1, ge=0, le=1, description="Of the mean, which is taken off.")

    def start(self, candidates: Candidates) -> Callable[[Embeddings, Tensor], Tensor]:
        # The stream's state lives here, and never on self.
        total, count = candidates.pairs.new_zeros(len(candidates.pairs)).float(), 0

        def adapt(images: Embeddings, scores: Tensor) -> Tensor:
            nonlocal total, count
            total, count = total + scores.sum(0), count + len(scores)
            return scores - self.options.share * total / count

        return adapt
