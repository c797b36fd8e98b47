"""Which precision a device computes in."""

import logging

import torch

from czsl_core.common.errors import UserError

logger = logging.getLogger(__name__)

_BF16_INSTRUCTIONS = ("avx512_bf16", "amx_bf16", "bf16")
"""As `torch.cpu.get_capabilities` names them. The last is Arm's."""
_FIRST_WITH_FAST_FP16 = (7, 0)


def choose_precision(wanted: str, device: torch.device, is_explicit: bool = True) -> str:
    """Return the precision to work in.

    Args:
        wanted: The value of `runtime.precision`.
        device: Where the work is done.
        is_explicit: Whether the user asked for it in this command. If it came from a recipe or a
            stored run, and the device lacks it, the device's fastest is used instead.
    """
    if wanted == "auto":
        return fastest_precision(device)
    if _is_native(wanted, device):
        return wanted
    fastest = fastest_precision(device)
    if not is_explicit:
        logger.info(f"Using {fastest}, since this {device.type} device has no {wanted}.")
        return fastest
    if wanted == "int8":
        raise UserError("int8 is for a CPU. Add --device cpu, or use --precision bf16 or fp16.")
    if wanted == "fp16":
        raise UserError("fp16 needs a GPU. On a CPU, use --precision bf16 or fp32.")
    logger.warning(
        f"This {device.type} device only emulates bf16, which can be many times slower than "
        f"{fastest}."
    )
    return wanted


def fastest_precision(device: torch.device) -> str:
    """Return bf16 where the hardware has it, else fp16 on a card such as the T4, else fp32."""
    if device.type == "cpu":
        return "bf16" if cpu_has_bf16() else "fp32"
    if device.type != "cuda":
        return "fp32"
    with torch.cuda.device(device):
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bf16"
        return "fp16" if torch.cuda.get_device_capability() >= _FIRST_WITH_FAST_FP16 else "fp32"


def cpu_has_bf16() -> bool:
    """Return whether the processor has bf16 instructions, and torch's kernels may use them."""
    if not torch.backends.mkldnn.is_available():
        return False
    if torch.backends.cpu.get_cpu_capability() == "AVX2":  # Also where ATEN_CPU_CAPABILITY says so.
        return False
    capabilities = torch.cpu.get_capabilities()
    has_instructions = any(capabilities.get(name) for name in _BF16_INSTRUCTIONS)
    return has_instructions and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _is_native(precision: str, device: torch.device) -> bool:
    if precision == "bf16":
        return fastest_precision(device) == "bf16"
    if precision == "fp16":
        return device.type != "cpu"
    return precision == "fp32" or device.type == "cpu"
