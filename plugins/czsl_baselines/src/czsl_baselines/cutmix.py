"""CutMix: a box of one photo pasted into another."""

import torch
from torch import Tensor

from czsl_baselines.mixing import Mixing
from czsl_baselines.papers import CUTMIX
from czsl_core import PIXELS, Activations, Step


class CutMix(Mixing):
    """The box has √(1 − λ) of each side and any centre. λ is then the area that it leaves."""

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
    """[B, side] the pixels that a stretch covers, of `lengths` [B] as fractions of the side."""
    pixels = (torch.arange(side, device=lengths.device) + 0.5) / side
    return (pixels - torch.rand_like(lengths)[:, None]).abs() < lengths[:, None] / 2
