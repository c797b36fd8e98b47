"""From scores to metrics."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from czsl_core.parts.base import Part
from czsl_core.parts.outcome import Outcome
from czsl_core.parts.records import Embeddings


@dataclass(frozen=True, kw_only=True)
class ScoreBatch:
    """A few photos against every candidate of a world, with no bias added."""

    scores: Tensor
    """[B, C]"""
    truth: Tensor
    """[B] each photo's own candidate."""
    pairs: Tensor
    """[C, 2]"""
    seen: Tensor
    """[C] whether a candidate is a training pair."""
    embeddings: Embeddings


class Evaluator(Part):
    """Batches of scores → named metrics, through a few numbers per photo.

    It keeps nothing between calls, so that processes can share the photos.
    """

    kind = "evaluator"
    worlds: ClassVar[tuple[str, ...]] = ("closed",)
    """Those that it runs in: "closed", "open"."""

    def observe(self, batch: ScoreBatch) -> Mapping[str, Tensor]:
        """What it needs beyond the `Outcome`, as tensors [B, ...]. Never the scores whole."""
        return {}

    @abstractmethod
    def summarize(self, outcome: Outcome, rows: Mapping[str, Tensor]) -> dict[str, Any]:
        """Figures that JSON can hold. `rows` has what `observe` gave, [N, ...], on the CPU."""
