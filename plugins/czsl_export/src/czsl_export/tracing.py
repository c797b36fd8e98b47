"""From a torch module to an ONNX graph, without the exporter's chatter."""

import io
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any
from warnings import simplefilter

import onnxruntime
import torch
import torch.nn.functional as F
from onnx_ir.passes import common as passes
from onnxscript import optimizer, rewriter
from onnxscript.rewriter.rules.common import fuse_batchnorm_into_conv_rule
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from czsl_core import utils

INPUT = "photos"


def traced(network: nn.Module, pixels: Tensor, **options: Any) -> Any:
    """Return the `ONNXProgram` of a network that takes uint8 pixels [N, H, W, 3]."""
    options |= {"input_names": [INPUT], "opset_version": 20, "optimize": False}
    with quietly(), torch.no_grad():
        with _AttentionWithHeads():
            program: Any = torch.onnx.export(network, (pixels,), verbose=False, **options)
        _simplify(program.model)
    return program


def _simplify(model: Any) -> None:
    """Fold constants and batch norms. The exporter's own optimiser would take x + 1e-8 for x."""
    optimizer.inline(model)
    optimizer.fold_constants(model, onnx_shape_inference=True)
    rewriter.rewrite(model, [fuse_batchnorm_into_conv_rule])
    for each in (
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.OutputFixPass(),
        passes.NameFixPass(),
        passes.ClearMetadataAndDocStringPass(),  # It has the paths of the source files.
    ):
        each(model)


class _AttentionWithHeads(TorchFunctionMode):
    """Gives attention without heads a dimension for one, as the exporter takes no other."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not F.scaled_dot_product_attention or not args or args[0].dim() != 3:
            return func(*args, **kwargs or {})

        def headed(value: Any) -> Any:
            return value[:, None] if isinstance(value, Tensor) and value.dim() == 3 else value

        return func(*map(headed, args), **{k: headed(v) for k, v in (kwargs or {}).items()})[:, 0]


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
