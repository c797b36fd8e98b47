"""Corrections for imbalanced training data."""

from torch import Tensor

from czsl_core.parts.base import Part


class Debiaser(Part):
    """`context.counts` → a weight per sample, or an offset per candidate. Write either or both."""

    kind = "debiaser"

    def weights(self, labels: Tensor) -> Tensor | None:
        """Any pairs [V, 2] → [V]. They weight virtual samples or, with no augmenter, real ones."""
        return None

    def offsets(self, path: str) -> Tensor | None:
        """[A], [O] or, on a pair path, [S]: added to real photos' logits in training only."""
        return None
