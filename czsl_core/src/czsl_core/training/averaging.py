"""A running average of the weights, which is validated and kept in place of the last step's."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor


class WeightAverage:
    """An exponential moving average of the weights that learn. Buffers are not averaged.

    Between epochs the model holds the average, and `spare` holds the weights that training
    continues from. During an epoch it is the other way round.
    """

    def __init__(self, weights: Sequence[Tensor], span: float) -> None:
        """Average `weights` over about the last `span` steps."""
        self.weights = list(weights)
        self.span = max(span, 1)
        self.spare = [weight.detach().clone() for weight in self.weights]

    @torch.no_grad()
    def update(self, steps_done: int) -> None:
        """Take in the last step. Until `span` steps are done, this is their plain mean."""
        torch._foreach_lerp_(self.spare, self.weights, 1 / min(steps_done, self.span))

    @torch.no_grad()
    def swap(self) -> None:
        for weight, spare in zip(self.weights, self.spare, strict=True):
            own = weight.clone()
            weight.copy_(spare)
            spare.copy_(own)

    def state(self) -> dict[str, Tensor]:
        return {str(index): each.to("cpu", copy=True) for index, each in enumerate(self.spare)}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        for index, spare in enumerate(self.spare):
            spare.copy_(state[str(index)])
