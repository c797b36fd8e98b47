"""A run's calibration files."""

import torch

from czsl_core import RunFolder, utils
from czsl_core.utils import check_writable
from czsl_deploy.calibration.calibration import Calibration

CALIBRATION = "calibration.safetensors"
RECALIBRATION = "recalibration.safetensors"


def read_calibration(folder: RunFolder, device: torch.device) -> Calibration | None:
    """Return the calibration that a run uses now, or None if it has none."""
    if not folder.has(CALIBRATION):
        return None
    tensors = folder.read(RECALIBRATION if folder.has(RECALIBRATION) else CALIBRATION)
    return Calibration.from_tensors(tensors, folder.dataset.vocabulary, device)


def write_calibration(folder: RunFolder, calibration: Calibration) -> None:
    """Add a calibration to a finished run. Its first one stays, as the record of its metrics."""
    folder.write(_next_file(folder), calibration.tensors())


def check_calibration_writable(folder: RunFolder) -> None:
    folder.require_local()
    check_writable(folder.path / _next_file(folder))


def calibration_advice(folder: RunFolder) -> str:
    if folder.is_shared:
        return "The run was shared without them. Only its author can add them."
    return f"To add them: czsl calibrate {utils.shell_words(folder.path)}"


def _next_file(folder: RunFolder) -> str:
    return RECALIBRATION if folder.has(CALIBRATION) else CALIBRATION
