"""The assertions that checks are made of."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor


class Failure(AssertionError):
    """A failed check. Its message says what is wrong with the part, and what to change."""


def expect(condition: Any, message: str) -> None:
    """Raise `Failure` with the message, unless the condition holds."""
    if not condition:
        raise Failure(message)


def expect_type(what: str, found: Any, expected: type, form: str) -> None:
    """Expect a value of a type.

    Args:
        what: The value's description, which starts the message.
        found: The value.
        expected: Its required type.
        form: What the part should return instead, in words.
    """
    expect(isinstance(found, expected), f"{what} is a {type(found).__name__}. Return {form}.")


def expect_tensor(
    what: str, found: Any, device: torch.device | None, ids: bool = False, /, **sizes: int | None
) -> None:
    """Expect a tensor of finite values with a given shape.

    Args:
        what: The value's description, which starts the message.
        found: The value.
        device: The device that it must be on, or None for any.
        ids: Whether it must hold int64 ids. Otherwise it must hold floats.
        sizes: The size of each dimension, by its name. None allows any size.
    """
    names = f"[{', '.join(sizes)}]"
    expect_type(what, found, Tensor, f"a tensor {names}")
    known = ", ".join(f"{name} is {size}" for name, size in sizes.items() if size is not None)
    wrong_shape = f"{what} has the shape {list(found.shape)}. It must be {names}"
    if known:
        wrong_shape += f", where {known}. Take sizes from the context and the inputs"
    expect(
        found.dim() == len(sizes)
        and all(size in (None, own) for size, own in zip(sizes.values(), found.shape, strict=True)),
        f"{wrong_shape}.",
    )
    if ids:
        expect(found.dtype == torch.long, f"{what} holds {found.dtype}. Convert it with .long().")
    else:
        expect(found.is_floating_point(), f"{what} holds {found.dtype}. Convert it with .float().")
    expect(
        device is None or found.device == device,
        f"{what} is not on the device of its inputs. Make it with device=INPUT.device, or keep "
        "it in a buffer.",
    )
    expect(
        found.isfinite().all(),
        f"{what} holds NaN or infinity. Guard each log and division: a count may be 0, and a "
        "batch may have one photo.",
    )


def differing(
    first: Mapping[str, Tensor], second: Mapping[str, Tensor], tolerance: float = 1e-4
) -> list[str]:
    """Return the keys of the tensors that are not `close`, or that one side lacks."""
    return [
        key
        for key in {**first, **second}
        if key not in first or key not in second or not close(first[key], second[key], tolerance)
    ]


def close(first: Tensor, second: Tensor, tolerance: float = 1e-4) -> bool:
    """Return whether the norm of the difference is within `tolerance`, relative to `first`'s."""
    if first.shape != second.shape:
        return False
    first = _comparable(first)
    second = _comparable(second)
    return bool((first - second).norm() <= tolerance * (first.norm() + 0.01))


def _comparable(tensor: Tensor) -> Tensor:
    return tensor.detach().cpu().to_dense().double().nan_to_num(1e9, 1e10, -1e10)
