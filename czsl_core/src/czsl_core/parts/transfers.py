"""Moving a step's index tensors between the host and the device without a wait.

A GPU works through a queue while Python runs ahead. Reading a value back, or a plain copy to the
device, stops Python until that queue is empty. Labels are known on the host before a step, so
whatever depends on their values is worked out there.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_HOST_COPY = "_czsl_host_copy"


def to_device(values: Tensor | NDArray[np.generic], device: torch.device) -> Tensor:
    """Copy a CPU tensor or an array to a device without waiting. Change neither afterwards."""
    host = torch.as_tensor(values)
    if host.device == device:
        return host
    staged = host.contiguous().pin_memory() if device.type == "cuda" else host
    # MPS would read the source after it is freed.
    moved = staged.to(device, non_blocking=device.type != "mps")
    setattr(moved, _HOST_COPY, host)
    return moved


def on_host(values: Tensor) -> Tensor:
    """Return a tensor's values on the CPU, without waiting for the device if `to_device` made it.

    `Step.ids`, `Step.labels` and the tensors of `Partners` were made that way. A slice or another
    view of them was not, so call this first, and index the result.
    """
    host = getattr(values, _HOST_COPY, None)
    return values.cpu() if host is None else host
