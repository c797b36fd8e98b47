"""A faster forward pass for linear layers whose weights do not learn."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from czsl_core.runtime.precision import cpu_has_bf16

Weights = tuple[Tensor, Tensor | None]
"""A layer's matrix and its bias."""

_FEW_WEIGHTS = 2**16
"""Below this size, a layer's time goes to the call and not to the product."""
_ROWS_WORTH_PACKING = 512


class FrozenLinear:
    """Stands in for the `forward` of an `nn.Linear`, and gives the same values.

    Autocast converts a frozen weight to 16 bits at every call; this keeps the converted copy. On a
    CPU, oneDNN computes the product: in float32 on AMD's processors, that is twice as fast as MKL,
    which torch would take. Where no gradient is needed, the copy is packed in oneDNN's own layout.
    """

    def __init__(self, layer: nn.Linear) -> None:
        self.layer = layer
        self._copies: dict[tuple[torch.dtype, bool], Weights] = {}
        self._copied_from: tuple[object, ...] = ()

    def __call__(self, input: Tensor) -> Tensor:
        weight = self.layer.weight
        bias = self.layer.bias
        learns = weight.requires_grad or (bias is not None and bias.requires_grad)
        if learns or torch.compiler.is_compiling() or weight.is_inference():
            return F.linear(input, weight, bias)
        is_autocast = torch.is_autocast_enabled(input.device.type)
        dtype = torch.get_autocast_dtype(input.device.type) if is_autocast else input.dtype
        on_onednn = _suits_onednn(input, dtype)
        rows = input.numel() // weight.shape[1]
        if on_onednn and not input.requires_grad and rows >= _ROWS_WORTH_PACKING:
            packed = self._copy(dtype, is_packed=True)
            # The one public way to this kernel, torch.compile, needs a C++ compiler and minutes.
            return torch.ops.mkldnn._linear_pointwise(input.to(dtype), *packed, "none", [], "")
        if is_autocast:
            return F.linear(input, *self._copy(dtype, is_packed=False))
        if on_onednn and dtype == torch.float32:
            return F.linear(input.contiguous().to_mkldnn(), weight, bias).to_dense()
        return F.linear(input, weight, bias)

    def _copy(self, dtype: torch.dtype, is_packed: bool) -> Weights:
        weight = self.layer.weight
        bias = self.layer.bias
        tensors = [weight] if bias is None else [weight, bias]
        source = (weight.device, *((id(each), each._version) for each in tensors))
        if source != self._copied_from:
            self._copies = {}
            self._copied_from = source
        if (dtype, is_packed) not in self._copies:
            with torch.inference_mode(False):  # A later backward pass may need the copy.
                matrix = weight.to(dtype)
                if is_packed:
                    matrix = torch.ops.mkldnn._reorder_linear_weight(matrix, _ROWS_WORTH_PACKING)
                converted_bias = None if bias is None else bias.to(dtype)
                self._copies[dtype, is_packed] = matrix, converted_bias
        return self._copies[dtype, is_packed]

    def __getstate__(self) -> dict[str, object]:
        """Leave out the copies, as a packed tensor cannot be saved or copied."""
        return vars(FrozenLinear(self.layer))


def _suits_onednn(input: Tensor, dtype: torch.dtype) -> bool:
    has_rows = input.dim() > 1 and input.numel() > 0
    if not (input.is_cpu and has_rows and torch.backends.mkldnn.is_available()):
        return False
    return dtype == torch.float32 or (dtype == torch.bfloat16 and cpu_has_bf16())


def speed_up_frozen_layers(network: nn.Module) -> None:
    """Give each large linear layer a new `FrozenLinear`. That frees any earlier copies."""
    for layer in network.modules():
        if type(layer) is nn.Linear and layer.weight.numel() >= _FEW_WEIGHTS:
            layer.forward = FrozenLinear(layer)  # type: ignore[method-assign]
