"""The device, the precision and the processes of a run."""

import atexit
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self, TypeVar

import torch
from torch.nn.parallel import DistributedDataParallel

from czsl_core.common.errors import UserError
from czsl_core.common.process_state import deterministic, matmul_precision, restored_generators
from czsl_core.common.progress import restored_reporting
from czsl_core.runtime.allocator import reused_memory
from czsl_core.runtime.devices import choose_device
from czsl_core.runtime.precision import choose_precision, fastest_precision
from czsl_core.settings.schema import RuntimeSettings
from czsl_core.settings.settings import Settings

T = TypeVar("T")

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_PATIENCE = timedelta(days=7)
"""How long a process waits for the others. One may be filling its machine's cache, which can
outlast the ten minutes that NCCL allows by default."""


def cores() -> int:
    """Return how many cores this process may use, which a scheduler may have limited."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _local_processes() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def _leave_group() -> None:
    """End the group's threads. One that frees a tensor while Python exits aborts the process."""
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


class Runtime:
    """The device and the precision that a run works in, and its group of processes."""

    def __init__(self, settings: RuntimeSettings, is_explicit: bool = True) -> None:
        """Choose the device and the precision.

        Args:
            settings: The run's `runtime` settings.
            is_explicit: Whether the user asked for the precision in this command. If not, and the
                device lacks it, the device's fastest is used instead.
        """
        self.device = choose_device(settings)
        """The `torch.device` that this process computes on."""
        self.rank = 0
        self.processes = 1
        # Not an Accelerator, whose precision is fixed once per process, and may be the caller's.
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            from accelerate import PartialState

            joined = torch.distributed.is_initialized()
            self._group = PartialState(cpu=self.device.type == "cpu", timeout=_PATIENCE)
            if not joined:
                atexit.register(_leave_group)
            self.rank = self._group.process_index
            self.processes = self._group.num_processes
            if self.device.type == "cuda":
                self.device = self._group.device
        wanted = settings.precision
        if wanted == "auto" and settings.engine not in ("auto", "torch"):
            wanted = "fp32"  # Every engine supports it.
        precision = self.from_main(choose_precision(wanted, self.device, is_explicit))
        self.settings = settings.model_copy(update={"precision": precision})
        own_cores = max(cores() // _local_processes(), 1)
        self.workers = settings.workers or min(own_cores, 32)
        self._copies = torch.cuda.Stream(self.device) if self.device.type == "cuda" else None

    @classmethod
    def of_run(cls, settings: Settings) -> Self:
        """Return the runtime for a run's settings."""
        return cls(settings.config.runtime, "runtime.precision" in settings.explicit)

    def applied_to(self, settings: Settings) -> Settings:
        """Return a run's settings with the precision that was chosen here."""
        config = settings.config.model_copy(update={"runtime": self.settings})
        return replace(settings, config=config)

    @property
    def is_main(self) -> bool:
        """Whether this is the first, or the only, process of the run."""
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        """Return a context in which torch computes in the run's precision."""
        dtype = _DTYPES.get(self.settings.precision)
        if dtype is None:
            return torch.autocast(self.device.type, enabled=False)
        return torch.autocast(self.device.type, dtype)

    def gather(self, items: list[T]) -> list[T]:
        """Return the items of all processes, in the order of their ranks."""
        if self.processes == 1:
            return items
        from accelerate.utils import gather_object

        return gather_object(items)

    def from_main(self, item: T) -> T:
        """Return the main process's `item` in every process."""
        if self.processes == 1:
            return item
        from accelerate.utils import broadcast_object_list

        return broadcast_object_list([item])[0]

    def wait(self) -> None:
        """Wait until every process has come this far."""
        if self.processes > 1:
            self._group.wait_for_everyone()

    def share_gradients(self, module: torch.nn.Module) -> Any:
        """Return the module, wrapped so that the processes average its gradients."""
        if self.processes == 1:
            return module
        cards = [self.device] if self.device.type == "cuda" else None
        return DistributedDataParallel(module, cards, find_unused_parameters=True)

    def pin(self, tensor: torch.Tensor) -> torch.Tensor:
        """On CUDA, page-lock a CPU tensor so that its copy does not hold up the step."""
        return tensor.pin_memory() if self.device.type == "cuda" and tensor.is_cpu else tensor

    def move(self, tensor: torch.Tensor) -> torch.Tensor:
        """Copy a tensor to the device. A pinned one goes on its own stream, beside the work."""
        if self._copies is None or not tensor.is_pinned():
            return tensor.to(self.device, non_blocking=self.device.type != "mps")
        with torch.cuda.stream(self._copies):
            moved = tensor.to(self.device, non_blocking=True)
        work = torch.cuda.current_stream(self.device)
        work.wait_stream(self._copies)
        moved.record_stream(work)  # Or its memory could go to the next copy while it is in use.
        return moved

    @contextmanager
    def working(self) -> Iterator[None]:
        """Set up torch for a run's work: deterministic on a CPU, and with TF32 on CUDA.

        Running out of memory raises a `UserError` with advice. Afterwards, the caller's random
        generators, precision flags, warning filters and root logger are restored.
        """
        try:
            with (
                restored_generators(self.device),
                restored_reporting(),
                reused_memory(),
                matmul_precision("high" if self.device.type == "cuda" else "highest"),
                deterministic() if self.device.type == "cpu" else nullcontext(),
            ):
                yield
        except (RuntimeError, MemoryError) as error:
            # Only CUDA has an exception of its own for this.
            words = ("out of memory", "can't allocate memory")
            if isinstance(error, RuntimeError) and not any(w in str(error) for w in words):
                raise
            raise UserError(self._memory_advice()) from error

    def _memory_advice(self) -> str:
        flags = ["--set train.accumulate=4", "--set runtime.checkpointing=true"]
        if self.device.type == "cuda":  # The card may be holding cached features.
            flags.append("--set runtime.cache=false")
        fastest = fastest_precision(self.device)
        if self.settings.precision == "fp32" and fastest != "fp32":
            flags.append(f"--precision {fastest}")
        return (
            f"Out of memory on {self.device}. These help, and can be added to --resume: "
            f"{', '.join(flags)}. A new run can also have a smaller --image-size or "
            "train.batch_size, or fewer tuning.blocks."
        )
