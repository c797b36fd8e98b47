import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from czsl_core import Engine


class Inference(Engine):
    """A copy of the backbone, in torch's inference mode."""

    def compile(
        self, network: nn.Module, pixels: Tensor, precision: str
    ) -> Callable[[Tensor], Sequence[Tensor]]:
        return torch.inference_mode()(copy.deepcopy(network))
