"""Device selection."""

import logging
import os
import re
import subprocess
from functools import cache

import torch

from czsl_core.common.errors import UserError
from czsl_core.settings.schema import RuntimeSettings

logger = logging.getLogger(__name__)

_WHERE = "as https://pytorch.org/get-started/locally describes"


def choose_device(settings: RuntimeSettings) -> torch.device:
    """Return the device that the settings ask for, or raise `UserError` if it cannot be used."""
    name = settings.device
    cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        name = _best_device(cards)
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= cards:
        advice = "" if cards else _idle_gpu()
        raise UserError(
            f"The device '{name}' is not available: torch finds {cards} CUDA devices. "
            f"{advice or 'Use --device cpu.'}"
        )
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise UserError("The device 'mps' is not available: it needs a Mac. Use --device cpu.")
    if device.type == "cuda":
        advice = _missing_kernels(device.index or 0)
        if advice:
            raise UserError(f"Cannot use the device '{name}'. {advice} Or use --device cpu.")
    return device


def _best_device(cards: int) -> str:
    if cards and not _missing_kernels(0):
        return "cuda"
    if torch.backends.mps.is_available():
        return "mps"
    _warn_of_idle_gpu(cards)
    return "cpu"


@cache
def _warn_of_idle_gpu(cards: int) -> None:
    advice = _missing_kernels(0) if cards else _idle_gpu()
    if advice:
        logger.warning(f"Running on the CPU. {advice} --device cpu silences this.")


def _missing_kernels(index: int) -> str:
    """Return the cause and the fix if this build of torch cannot run on a card, else "".

    Machine code, `sm_86`, runs on later cards of its major version. `compute_86` is compiled for
    any later card when it is first used.
    """
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built:  # AMD's cards have other names.
        return ""
    card = torch.cuda.get_device_capability(index)
    for kind, major, minor in built:
        if (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0]):
            return ""
    return (
        f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)}, "
        f"whose compute capability is {card[0]}.{card[1]}. Install a build that has, {_WHERE}."
    )


def _idle_gpu() -> str:
    """Return the cause and the fix if NVIDIA's driver lists a GPU that torch does not, else ""."""
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1"):
        return ""
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
    if b"mismatch" in listing:
        return "NVIDIA's driver has been updated, and needs a restart of the machine."
    if not listing.startswith(b"GPU"):
        return ""
    if torch.version.cuda is None:
        return (
            f"There is an NVIDIA GPU, and torch {torch.__version__} is built without CUDA. "
            f"Install a CUDA build of torch and torchvision, {_WHERE}."
        )
    return (
        f"There is an NVIDIA GPU, and torch, built for CUDA {torch.version.cuda}, cannot use it. "
        "If `nvidia-smi` shows an older CUDA version, update the driver or install the torch "
        f"build for that version, {_WHERE}."
    )
