"""The interface of evaluators, which compute metrics from scores."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from czsl_core.parts.context import ModelPart
from czsl_core.parts.outcome import Outcome
from czsl_core.parts.records import Embeddings


@dataclass(frozen=True, kw_only=True)
class ScoreBatch:
    """One batch of an evaluation, as `Evaluator.observe` receives it, on the run's device.

    It holds the scores of B photos for all C candidate pairs of one world.
    """

    scores: Tensor
    """[B, C] each photo's score for each candidate, without the bias on unseen pairs. Higher is
    better. A candidate that does not compete for a photo, as one of another attribute column,
    has -inf."""
    truth: Tensor
    """[B] the index of each photo's true pair among the candidates: its column in `scores`."""
    pairs: Tensor
    """[C, 2] the candidates' attribute and object ids."""
    seen: Tensor
    """[C] whether each candidate is a pair that the model was trained on."""
    embeddings: Embeddings
    """The photos' embeddings, [B, W] on each path that the run uses."""
    other_truths: Tensor | None = None
    """[B, K] the columns of each photo's further true pairs, padded with -1. Their `scores` are
    -inf, so that they do not count as mistakes. None if every photo has one true pair."""
    other_scores: Tensor | None = None
    """[B, K] the scores that the pairs in `other_truths` had before they were set to -inf."""


class Evaluator(ModelPart):
    """A part that computes metrics. They are stored under its name, for each split and world.

    The full score matrix may not fit in memory, so it works in two steps. `observe` reduces each
    batch of scores to a few numbers per photo, and `summarize` turns those into the metrics. Keep
    no state between calls: with several processes, each observes only some of the photos.
    """

    kind = "evaluator"
    worlds: ClassVar[tuple[str, ...]] = ("closed",)
    """The worlds that the evaluator runs in: "closed", "open" or both."""

    def observe(self, batch: ScoreBatch) -> Mapping[str, Tensor]:
        """Return the tensors [B, ...] that `summarize` needs of a batch, by name. Keep them small.

        An evaluator that needs only the `Outcome` can leave this out.
        """
        return {}

    @abstractmethod
    def summarize(self, outcome: Outcome, rows: Mapping[str, Tensor]) -> dict[str, Any]:
        """Return the metrics of one split and world, as values that JSON can hold.

        Args:
            outcome: The top predictions and true pairs of all N photos.
            rows: The tensors from `observe`, concatenated to [N, ...] on the CPU.
        """
