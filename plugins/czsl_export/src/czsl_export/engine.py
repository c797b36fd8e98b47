"""The frozen backbone on ONNX Runtime."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from czsl_core import Engine

MANY_PHOTOS = 1000
"""From this many photos on, the engine repays the seconds that it takes to start."""


class OnnxRuntime(Engine):
    """Runs the backbone with ONNX Runtime's CPU kernels.

    In int8, a CNN's ranges are set once, on drawn images. A transformer's are set for each photo.
    So no photo's features depend on the data or on its batch.
    """

    precisions = ("fp32", "int8")

    def wanted(self, precision: str, photos: int) -> bool:
        return precision == "int8" or photos >= MANY_PHOTOS

    def compile(
        self, network: nn.Module, pixels: Tensor, precision: str
    ) -> Callable[[Tensor], Sequence[Tensor]]:
        from czsl_export.tracing import INPUT, session_of, traced

        size = 1 if precision == "int8" else len(pixels)
        program = traced(network, pixels[:size])
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, "backbone.onnx")
            program.save(path)
            if precision == "int8":
                _quantize(path, [{INPUT: each.numpy()} for each in pixels.split(1)])
            session = session_of(str(path), threads=1)

        def run(batch: Tensor) -> list[Tensor]:
            outputs = [session.run(None, {INPUT: each.numpy()}) for each in batch.split(size)]
            return [torch.cat([*map(torch.from_numpy, e)]) for e in zip(*outputs, strict=True)]

        return run


def _quantize(path: Path, examples: list[dict[str, Any]]) -> None:
    import onnx
    from onnxruntime import quantization

    from czsl_export.tracing import quietly

    class Examples(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, Any] | None:
            return examples.pop() if examples else None

    model = onnx.load(path)
    del model.graph.value_info[:]
    kinds = [node.op_type for node in model.graph.node]
    # Without VNNI, x86 sums two products in 16 bits, which 8-bit weights can overflow.
    common = {"per_channel": True, "reduce_range": True}
    with quietly():
        if kinds.count("Conv") > kinds.count("MatMul"):
            quantization.quantize_static(
                model,
                path,
                Examples(),
                op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
                activation_type=quantization.QuantType.QUInt8,
                **common,
            )
        else:
            quantization.quantize_dynamic(model, path, ["MatMul"], **common)
