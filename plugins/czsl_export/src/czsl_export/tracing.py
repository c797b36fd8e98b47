"""From a torch module to an ONNX graph, without the exporter's chatter."""

import io
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any
from warnings import simplefilter

import onnxruntime
import torch
from torch import Tensor, nn

from czsl_core import utils

INPUT = "photos"


def traced(network: nn.Module, pixels: Tensor, **options: Any) -> Any:
    """Return the `ONNXProgram` of a network that takes uint8 pixels [N, H, W, 3]."""
    with quietly(), torch.no_grad():
        return torch.onnx.export(
            network, (pixels,), input_names=[INPUT], opset_version=20, verbose=False, **options
        )


def session_of(model: bytes | str, threads: int = 0) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@contextmanager
def quietly() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(utils.restored_reporting())
        stack.enter_context(redirect_stdout(io.StringIO()))
        stack.enter_context(redirect_stderr(io.StringIO()))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        simplefilter("ignore")
        yield
