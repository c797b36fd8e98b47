"""Drawing training photos that share just one primitive with a given pair."""

import torch
from torch import Tensor

from czsl_core import Context


class PartnerSampler:
    """Draws on the CPU, uniformly among the photos that qualify."""

    def __init__(self, context: Context) -> None:
        labels, counts = context.train_labels, context.counts
        self._counts = counts, counts.T
        # Sorted by the shared primitive and then by the other, a primitive's photos form one run,
        # and a pair's a stretch within it.
        self._orders = [
            (labels[:, side] * table.shape[1] + labels[:, 1 - side]).argsort(stable=True)
            for side, table in enumerate(self._counts)
        ]
        self._starts = [t.flatten().cumsum(0).reshape(t.shape) - t for t in self._counts]

    def draw(self, labels: Tensor, count: int) -> Tensor:
        """Return partners [B, 2 × count] for `labels` [B, 2], as rows of the training labels.

        The first `count` share only the attribute, and the others only the object. A photo that
        lacks either kind gets -1 throughout.
        """
        drawn = torch.cat([self._sharing(side, labels, count) for side in (0, 1)], 1)
        return drawn.masked_fill((drawn < 0).any(1, keepdim=True), -1)

    def _sharing(self, side: int, labels: Tensor, count: int) -> Tensor:
        shared, other = labels[:, side, None], labels[:, 1 - side, None]
        counts, starts, order = self._counts[side], self._starts[side], self._orders[side]
        own = counts[shared, other]
        choices = counts.sum(1)[shared] - own
        places = torch.randint(2**62, (len(labels), count)) % choices.clamp_min(1)
        places += starts[shared, 0]
        places += own * (places >= starts[shared, other])
        return order[places.clamp_max(len(order) - 1)].masked_fill(choices == 0, -1)
