"""Manifold mixup: blends of hidden states."""

import math

import torch
from pydantic import Field
from torch import Tensor

from czsl_baselines.mixing.base import Mixing
from czsl_baselines.papers import MANIFOLD_MIXUP
from czsl_core import PIXELS, Activations, Context, Step, UserError


class ManifoldMixup(Mixing):
    """Blends two photos' hidden states at a backbone depth drawn anew on each step.

    Both photos run up to that depth, and their blend runs through the remaining blocks. Feature
    maps that an encoder reads from earlier depths are blended too.
    """

    paper = MANIFOLD_MIXUP

    class Options(Mixing.Options):
        alpha: float = Field(
            2.0,
            ge=0.01,
            le=100,
            description="α of the mixing weight λ ~ Beta(α, α). At 1, λ is uniform.",
        )
        depths: tuple[int, ...] | None = Field(
            None,
            min_length=1,
            description="The depths to mix at: n is after block n, 0 after the stem, and -1 on "
            "pixels. If unset, after each quarter of the blocks.",
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        blocks = len(context.backbone.blocks)
        quarters = [math.ceil(blocks * quarter / 4) for quarter in (1, 2, 3, 4)]
        self.depths = sorted(set(options.depths or quarters))
        if self.depths[0] < PIXELS or self.depths[-1] > blocks:
            raise UserError(
                f"augmenter.manifold-mixup.depths is {self.depths}, and this backbone has the "
                f"depths {PIXELS} (pixels) to {blocks}."
            )

    def level(self) -> int:
        return self.depths[0]

    def combine(
        self, step: Step, own: Activations, others: Activations, share: Tensor
    ) -> tuple[Activations, Tensor]:
        depth = self.depths[int(torch.randint(len(self.depths), (), device="cpu"))]
        return step.advance(own, depth).mix(step.advance(others, depth), share), share
