"""The process-wide state that czsl sets while it works, and restores afterwards."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import torch

CPU = torch.device("cpu")


def seed_generators(seed: int, device: torch.device = CPU) -> None:
    """Seed Python's, NumPy's and torch's generators. Of accelerators, seed only `device`."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device).set_rng_state(state, device)


@contextmanager
def restored_generators(device: torch.device = CPU) -> Iterator[None]:
    """Put back, on leaving, every generator that `seed_generators` seeds."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        if device.type != "cpu":
            module = torch.get_device_module(device)
            stack.callback(module.set_rng_state, module.get_rng_state(device), device)
        yield


@contextmanager
def deterministic() -> Iterator[None]:
    """Use torch's deterministic algorithms, without its slow filling of new memory."""
    memory: Any = torch.utils.deterministic
    mode = torch.get_deterministic_debug_mode()
    fills = memory.fill_uninitialized_memory
    torch.set_deterministic_debug_mode("warn")
    memory.fill_uninitialized_memory = False
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        memory.fill_uninitialized_memory = fills


@contextmanager
def matmul_precision(level: str) -> Iterator[None]:
    """Multiply float32 matrices at `level`: "highest", or "high" for TF32."""
    backends: list[Any] = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    legacy = "highest"
    with suppress(RuntimeError):  # torch raises if the caller has set `fp32_precision`.
        legacy = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(level)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(legacy)
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = "none"  # Try inheriting the global setting first.
            if backend.fp32_precision != precision:
                backend.fp32_precision = precision
