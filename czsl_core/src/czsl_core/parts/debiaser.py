"""The interface of debiasers, which correct for imbalanced training data."""

from torch import Tensor

from czsl_core.parts.context import ModelPart


class Debiaser(ModelPart):
    """A part that corrects training for the imbalance of the labels, as `context.counts` has it.

    Override `weights` to reweight samples, `offsets` to adjust logits, or both.
    """

    kind = "debiaser"

    def weights(self, labels: Tensor) -> Tensor | None:
        """Return the loss weights [V] of samples with these `labels` [V, 2], or None if equal.

        They apply to virtual samples or, in a run with no augmenter, to real ones.
        """
        return None

    def offsets(self, path: str) -> Tensor | None:
        """Return offsets for a path's logits: [A], [O] or, on a pair path, [S]. None adds none.

        They are added for real photos, in training only.
        """
        return None
