"""The base class of losses that take the place of `cross-entropy`."""

from collections.abc import Mapping
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from czsl_core import PAIR_PATHS, Context, Loss, Step, VirtualSamples, get_part


class PathLoss(Loss):
    """A term [B] for each path with a loss weight. It is cross-entropy unless overridden.

    Virtual samples always get plain cross-entropy.
    """

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        plain = get_part("loss", "czsl_core/cross-entropy")
        self.plain = plain(plain.Options(), context)

    def term_weight(self, term: str) -> float:
        return self.context.paths[term].loss

    def forward(self, step: Step) -> dict[str, Tensor]:
        return {
            path: (self.pair_term if path in PAIR_PATHS else self.primitive_term)(step, path)
            for path, weights in self.context.paths.items()
            if weights.loss
        }

    def virtual(self, step: Step, samples: VirtualSamples) -> Mapping[str, Tensor]:
        return self.plain.virtual(step, samples)

    def primitive_term(self, step: Step, path: str) -> Tensor:
        return F.cross_entropy(step.logits(path), step.targets(path), reduction="none")

    def pair_term(self, step: Step, path: str) -> Tensor:
        return F.cross_entropy(step.logits(path), step.targets(path), reduction="none")


def related_targets(labels: Tensor, pairs: Tensor, smoothing: float, object_share: float) -> Tensor:
    """Return target distributions [B, S] over `pairs` [S, 2] for true `labels` [B, 2].

    `smoothing` is spread over the other pairs with the same attribute (a share of 1 each) or the
    same object (`object_share` each). Where there is none, the true pair keeps it.
    """
    same_attribute, same_object = (labels[:, None] == pairs).unbind(2)
    true = same_attribute & same_object
    shares = (same_attribute.float() + object_share * same_object).masked_fill(true, 0)
    others = smoothing * F.normalize(shares, p=1)
    return others + true * (1 - others.sum(1, keepdim=True))
