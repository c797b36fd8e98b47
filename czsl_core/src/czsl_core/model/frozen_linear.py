"""A faster forward pass for linear layers whose weights do not learn."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_FEW_WEIGHTS = 2**16
"""Below this size, a layer's time goes to the call and not to the product."""


class FrozenLinear:
    """Stands in for the `forward` of an `nn.Linear`, and gives the same values.

    Autocast converts a frozen weight to 16 bits at every call; this keeps the converted copy. In
    float32 on a CPU oneDNN computes the product. On AMD's processors that is twice as fast as MKL,
    which torch would take.
    """

    def __init__(self, layer: nn.Linear) -> None:
        self.layer = layer
        self._converted: tuple[Tensor, Tensor | None] | None = None
        self._source: tuple[object, ...] = ()

    def __call__(self, input: Tensor) -> Tensor:
        weight, bias = self.layer.weight, self.layer.bias
        learns = weight.requires_grad or (bias is not None and bias.requires_grad)
        if learns or torch.compiler.is_compiling() or weight.is_inference():
            return F.linear(input, weight, bias)
        device = input.device.type
        if torch.is_autocast_enabled(device):
            return F.linear(input, *self._in_dtype(torch.get_autocast_dtype(device)))
        if _suits_onednn(input):
            return F.linear(input.contiguous().to_mkldnn(), weight, bias).to_dense()
        return F.linear(input, weight, bias)

    @torch.inference_mode(False)
    def _in_dtype(self, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
        weight, bias = self.layer.weight, self.layer.bias
        tensors = [weight] if bias is None else [weight, bias]
        source = (dtype, weight.device, *((id(each), each._version) for each in tensors))
        if self._converted is None or source != self._source:
            self._converted = weight.to(dtype), None if bias is None else bias.to(dtype)
            self._source = source
        return self._converted


def _suits_onednn(input: Tensor) -> bool:
    is_float32_on_cpu = input.is_cpu and input.dtype == torch.float32
    has_rows = input.dim() > 1 and input.numel() > 0
    return is_float32_on_cpu and has_rows and torch.backends.mkldnn.is_available()


def speed_up_frozen_layers(network: nn.Module) -> None:
    """Give each large linear layer a new `FrozenLinear`. That frees any earlier 16-bit copies."""
    for layer in network.modules():
        if type(layer) is nn.Linear and layer.weight.numel() >= _FEW_WEIGHTS:
            layer.forward = FrozenLinear(layer)  # type: ignore[method-assign]
