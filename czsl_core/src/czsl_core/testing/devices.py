"""A simulated device for machines without a GPU, and device-independent random numbers."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

PRETEND = torch.device("cpu", 1)
"""The simulated device. It is distinct from the CPU only within `PretendDevice`."""

_CPU = torch.device("cpu")
_MARK = "_on_pretend_device"
_TAKE_ANY = ("copy_", "_has_compatible_shallow_copy_type", "_parse_to", "__set__", "is_same_size")
_TAKE_A_SHAPE = ("expand_as", "view_as", "reshape_as")
_TAKE_NO_SCALARS = ("stack", "cat", "concat", "hstack", "vstack", "equal")
_TAKE_DATA = ("tensor", "as_tensor", "asarray", "new_tensor")
_READ_VALUES = re.compile(
    r"item|tolist|numpy|__(bool|int|float|index|array|contains|format|repr)__|is_nonzero|equal"
    r"|allclose|unique(_consecutive)?|nonzero|argwhere|masked_select|bincount"
    r"|linalg_(solve|inv|cholesky|svd|eigh)"
)
"""Calls that bring values to the host, or whose result's shape or error depends on values."""
_DRAWS = re.compile(
    r"rand\w*|(normal|uniform|bernoulli|multinomial|poisson|exponential)_?"
    r"|_sample_dirichlet|_standard_gamma"
)


class WrongDevice(RuntimeError):
    """An operation mixed tensors on the CPU and on the simulated device."""


class PretendDevice(TorchFunctionMode):
    """A mode in which tensors sent to `PRETEND` report that device, and mix as CUDA's would.

    Unlike meta tensors they keep their values, so `unique`, masks and `item` still work.
    """

    def __init__(self) -> None:
        super().__init__()
        self.waits: list[str] = []
        """The name of each call so far at which the host would have waited for a CUDA device."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if name == "__get__":
            attribute = getattr(func.__self__, "__name__", "")  # type: ignore[attr-defined]
            if attribute == "device" and _on_pretend(args[0]):
                return PRETEND
            if attribute == "is_cpu" and _on_pretend(args[0]):
                return False
        if _waits(name, args, kwargs):
            self.waits.append(name)
        if name in ("to", "cpu", "type_as"):
            return _moved(args[0], func(*args, **kwargs), _destination(name, args, kwargs))
        if name in _TAKE_ANY or name in _TAKE_A_SHAPE:
            return func(*args, **kwargs)
        inputs = list(_tensors([args, kwargs]))
        on_cpu = [each for each in inputs if not _on_pretend(each)]
        pretend = len(on_cpu) < len(inputs)
        if pretend:
            _refuse_mixing(name, args, kwargs, on_cpu)
        if name == "new_tensor":
            pretend = _on_pretend(args[0])
        if kwargs.get("device") is not None:
            pretend = torch.device(kwargs["device"]) == PRETEND
            if pretend:
                kwargs = {**kwargs, "device": _CPU}
        result = func(*args, **kwargs)
        if name in _TAKE_DATA:  # It may share the memory of an array or a tensor.
            return _moved(result, result, pretend)
        if pretend:
            shared = [_storage(each) for each in on_cpu]
            for storage in map(_storage, _tensors(result)):
                if not any(storage is each for each in shared):
                    setattr(storage, _MARK, True)
        return result


class DrawnOnCpu(TorchFunctionMode):
    """A mode in which random tensors come from the CPU's generator, whatever their device."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        name = getattr(func, "__name__", "")
        if not _DRAWS.fullmatch(name):
            return func(*args, **kwargs)
        devices = [each.device for each in _tensors([args, kwargs])]
        device = kwargs.pop("device", None) or next(iter(devices), _CPU)
        drawn = func(*map(_on_cpu, args), **{key: _on_cpu(each) for key, each in kwargs.items()})
        return args[0].copy_(drawn) if name.endswith("_") else drawn.to(device)


def _waits(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Return whether a call would hold up the host until the device has done all queued work."""
    first = next(_tensors([args, kwargs]), None)
    on_device = first is not None and _on_pretend(first)
    if name in ("to", "cpu", "type_as"):
        is_asynchronous = bool(kwargs.get("non_blocking")) and not on_device
        return _destination(name, args, kwargs) != on_device and not is_asynchronous
    if name == "copy_":
        return _on_pretend(args[1]) != on_device and not (kwargs.get("non_blocking") and on_device)
    if name in _TAKE_DATA:
        device = kwargs.get("device")
        sent = on_device if device is None else torch.device(device) == PRETEND
        return sent and (name == "new_tensor" or not on_device)
    if not on_device:
        return False
    if name in ("__getitem__", "__setitem__"):
        indices = args[1] if isinstance(args[1], tuple) else (args[1],)
        fills = name == "__setitem__" and not isinstance(args[2], Tensor) and len(indices) == 1
        return any(_index_waits(each, fills) for each in indices)
    if name == "repeat_interleave":
        return len([*_tensors([args[1:], kwargs])]) > 0 and "output_size" not in kwargs
    if name == "one_hot":
        return len(args) + len(kwargs) == 1
    return bool(_READ_VALUES.fullmatch(name)) or (name == "where" and len(args) + len(kwargs) == 1)


def _index_waits(index: Any, fills: bool) -> bool:
    """Return whether indexing makes the host wait.

    It does to count a mask's true cells, to copy a list or a CPU tensor, and to read a scalar.
    """
    if not isinstance(index, Tensor):
        return isinstance(index, list | np.ndarray)
    if index.dtype == torch.bool:
        return not (fills and _on_pretend(index))
    return _on_pretend(index) != bool(index.dim())


def _refuse_mixing(name: str, args: Sequence[Any], kwargs: Any, on_cpu: list[Tensor]) -> None:
    if name in ("numpy", "__array__") and not kwargs.get("force"):
        raise WrongDevice("NumPy cannot read a tensor on the device; call .cpu() first")
    if name in ("__getitem__", "__setitem__"):
        pretend = _on_pretend(args[0])
        indices = [each for each in _tensors(args[1]) if each.dim()]
        values = [each for each in _tensors(args[2:]) if each.dim() and indices]
        mixed = any(_on_pretend(each) != pretend for each in values)
        mixed = mixed or (not pretend and any(map(_on_pretend, indices)))
    else:
        in_place = name.endswith("_") and not name.endswith("__")
        mixed = any(
            each.dim() or name in _TAKE_NO_SCALARS or (in_place and each is args[0])
            for each in on_cpu
        )
    if mixed:
        raise WrongDevice(f"`{name}` was given a tensor on the CPU and one on the device")


def _destination(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Return whether `to`, `cpu` or `type_as` sends a tensor to the pretend device."""
    for each in (*args[1:], *kwargs.values()):
        if isinstance(each, Tensor):
            return _on_pretend(each)
        if isinstance(each, str | torch.device):
            return torch.device(each) == PRETEND
    return name != "cpu" and _on_pretend(args[0])


def _moved(source: Tensor, result: Tensor, pretend: bool) -> Tensor:
    if _on_pretend(result) != pretend:
        if _storage(result) is _storage(source):
            result = result.clone()
        setattr(_storage(result), _MARK, pretend)
    return result


def _storage(tensor: Tensor) -> object:
    """Return the object that holds the device mark, which views and parameters share."""
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _on_pretend(tensor: Tensor) -> bool:
    return getattr(_storage(tensor), _MARK, False)


def _on_cpu(value: Any) -> Any:
    return value.cpu() if isinstance(value, Tensor) else value


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, dict):
        yield from _tensors(list(value.values()))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _tensors(each)
