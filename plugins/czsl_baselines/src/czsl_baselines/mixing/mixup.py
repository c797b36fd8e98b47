"""Mixup: blends of pixels."""

from pydantic import Field
from torch import Tensor

from czsl_baselines.mixing.base import Mixing
from czsl_baselines.papers import MIXUP
from czsl_core import PIXELS, Activations, Step


class Mixup(Mixing):
    """Blends two photos' pixels [B, 3, H, W] as λ·x + (1 − λ)·x′."""

    paper = MIXUP

    class Options(Mixing.Options):
        alpha: float = Field(
            0.2,
            ge=0.01,
            le=100,
            description="α of the mixing weight λ ~ Beta(α, α). At 1, λ is uniform.",
        )

    def level(self) -> int:
        return PIXELS

    def combine(
        self, step: Step, own: Activations, others: Activations, share: Tensor
    ) -> tuple[Activations, Tensor]:
        return own.mix(others, share), share
