"""CutMix: a box of one photo pasted into another."""

import torch
from torch import Tensor

from czsl_baselines.mixing.base import Mixing
from czsl_baselines.papers import CUTMIX
from czsl_core import PIXELS, Activations, Step


class CutMix(Mixing):
    """Pastes a random box of a partner photo into each photo.

    The box spans √(1 − λ) of each side and has a uniformly drawn centre. λ is then recomputed as
    the fraction of the area outside the box.
    """

    paper = CUTMIX

    def level(self) -> int:
        return PIXELS

    def combine(
        self, step: Step, own: Activations, others: Activations, share: Tensor
    ) -> tuple[Activations, Tensor]:
        rows, columns = (_span(side, (1 - share).sqrt()) for side in own.state.shape[2:])
        box = rows[:, None, :, None] & columns[:, None, None, :]
        pasted = own.with_state(torch.where(box, others.state, own.state))
        return pasted, 1 - rows.float().mean(1) * columns.float().mean(1)


def _span(side: int, lengths: Tensor) -> Tensor:
    """Return a mask [B, side] of randomly centred intervals, `lengths` [B] × `side` long."""
    pixels = (torch.arange(side, device=lengths.device) + 0.5) / side
    return (pixels - torch.rand_like(lengths)[:, None]).abs() < lengths[:, None] / 2
