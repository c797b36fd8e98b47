"""The device, the precision and the processes of a run."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast_object_list, gather_object

from czsl_core.console import messages
from czsl_core.errors import UserError
from czsl_core.settings.schema import Runtime as RuntimeSettings

T = TypeVar("T")

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Runtime:
    def __init__(self, settings: RuntimeSettings) -> None:
        self.settings = settings
        self.device = choose_device(settings)
        many = int(os.environ.get("WORLD_SIZE", "1")) > 1
        # accelerate fixes its device and precision once per process, and a sweep changes both.
        # So it is left the processes and the trackers, and torch is given the rest directly.
        self.accelerator = Accelerator(
            cpu=many and self.device.type == "cpu",
            device_placement=False,
            mixed_precision="no",
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
        )
        if many and self.device.type == "cuda":
            self.device = self.accelerator.device
        self.rank: int = self.accelerator.process_index
        self.processes: int = self.accelerator.num_processes
        self.workers = settings.workers or min(os.cpu_count() or 1, 16)
        messages.quiet = messages.quiet or not self.is_main

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        dtype = _DTYPES[self.settings.precision]
        if dtype == torch.float32:
            return torch.autocast(self.device.type, enabled=False)
        return torch.autocast(self.device.type, dtype)

    def gather(self, items: list[T]) -> list[T]:
        """Every process's items, in the order of the processes."""
        return gather_object(items)

    def from_main(self, item: T) -> T:
        return broadcast_object_list([item])[0]

    def wait(self) -> None:
        self.accelerator.wait_for_everyone()

    def pin(self, tensor: torch.Tensor) -> torch.Tensor:
        """On CUDA, page-lock a CPU tensor so that its copy does not hold up the step."""
        return tensor.pin_memory() if self.device.type == "cuda" and tensor.is_cpu else tensor

    def move(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self.device, non_blocking=self.device.type == "cuda")

    @contextmanager
    def working(self) -> Iterator[None]:
        """Exact repeats on a CPU, TF32 on CUDA, and advice when memory runs out."""
        determinism = torch.get_deterministic_debug_mode()
        matmul = torch.get_float32_matmul_precision()
        if self.device.type == "cpu":
            torch.set_deterministic_debug_mode("warn")
            torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        elif self.device.type == "cuda":
            torch.set_float32_matmul_precision("high")
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            # Only CUDA has an exception of its own for this.
            words = ("out of memory", "can't allocate memory")
            if isinstance(error, RuntimeError) and not any(w in str(error) for w in words):
                raise
            raise UserError(
                f"Out of memory on {self.device}. These help: --set train.accumulate=4, --set "
                "runtime.checkpointing=true, --precision bf16, a smaller --image-size or "
                "train.batch_size, and fewer tuning.blocks."
            ) from error
        finally:
            torch.set_deterministic_debug_mode(determinism)
            torch.set_float32_matmul_precision(matmul)


def choose_device(settings: RuntimeSettings) -> torch.device:
    name, cards = settings.device, torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        name = "cuda" if cards else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= cards:
        raise UserError(
            f"The device '{name}' is not there: torch finds {cards} CUDA devices. Use --device cpu."
        )
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise UserError("The device 'mps' is not there: it needs a Mac. Use --device cpu.")
    if device.type == "cpu" and settings.precision == "fp16":
        raise UserError("fp16 needs a GPU. On a CPU, use --precision bf16 or fp32.")
    return device
