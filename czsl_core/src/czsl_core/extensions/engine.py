"""The interface of engines, which run the frozen backbone in place of torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

from torch import Tensor, nn


class Engine(ABC):
    """Another way to run the frozen backbone on a CPU. `runtime.engine` names it."""

    kind: ClassVar[str] = "engine"
    precisions: ClassVar[tuple[str, ...]] = ("fp32",)
    """The values of `runtime.precision` that it supports."""

    def wanted(self, precision: str, photos: int) -> bool:
        """Return whether `runtime.engine=auto` should use this engine for this many photos."""
        return False

    @abstractmethod
    def compile(
        self, network: nn.Module, pixels: Tensor, precision: str
    ) -> Callable[[Tensor], Sequence[Tensor]]:
        """Return a function that does what `network` does, for batches of one shape.

        Several threads call that function at once, so it should use one core.

        Args:
            network: Maps uint8 pixels [B, H, W, 3] to a tuple of tensors [B, ...]. Do not
                modify it.
            pixels: An example batch of synthetic images.
            precision: One of `precisions`.
        """
