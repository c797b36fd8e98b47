"""The photos of a training step that have only an attribute or only an object."""

from dataclasses import dataclass

import torch
from torch import Tensor

from czsl_core.parts.records import PAIR_PATHS, Embeddings


@dataclass(frozen=True, kw_only=True)
class PartialSamples:
    """V samples with one label each, as `Loss.partial` receives them.

    With several attribute columns, a photo with only an object is a sample in each column, as a
    fully labelled photo is.
    """

    embeddings: Embeddings
    """[V, W] on each path that the run uses."""
    labels: Tensor
    """[V, 2] attribute and object ids. The id of the missing label is negative."""
    excluded_attributes: Tensor
    """[V, A] the attributes that are no negatives: those of other columns, and further ones that
    are true of the photo."""
    seen_pairs: Tensor
    """[S, 2] the classes of the pair paths."""

    def cross_entropy(self, path: str, logits: Tensor) -> Tensor:
        """Return -log Σ p(class) [V], summed over the classes that fit a sample's label.

        On a pair path, that is the label's marginal likelihood over the seen pairs. The loss is 0
        where the label says nothing about the path, or where no class fits it.

        Args:
            path: One of `PATHS`.
            logits: [V, A], [V, O] or, on a pair path, [V, S].
        """
        attributes = self.labels[:, :1]
        objects = self.labels[:, 1:]
        classes = torch.arange(logits.shape[1], device=logits.device)
        if path in PAIR_PATHS:
            fits = (attributes == self.seen_pairs[:, 0]) | (objects == self.seen_pairs[:, 1])
            excluded = self.excluded_attributes.index_select(1, self.seen_pairs[:, 0])
        elif path == "attribute":
            fits = attributes == classes
            excluded = self.excluded_attributes
        else:
            fits = objects == classes
            excluded = torch.zeros_like(fits)
        fits = fits & ~excluded
        # Where no class fits, both sums run over all classes, and cancel.
        has_target = fits.any(1, keepdim=True)
        logits = logits.float()
        total = logits.masked_fill(excluded & has_target, -torch.inf).logsumexp(1)
        fitting = logits.masked_fill(~fits & has_target, -torch.inf).logsumexp(1)
        return total - fitting
