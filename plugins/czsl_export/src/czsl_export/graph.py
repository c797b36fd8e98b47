"""A model's ONNX graph, for batches of any size."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from czsl_export.tracing import INPUT, quietly, traced

OUTPUTS = ["probabilities", "scores", "familiar"]


def write_graph(network: nn.Module, pixels: Tensor, path: Path) -> None:
    """Write a network from pixels [N, H, W, 3] to `OUTPUTS`. Past 2 GB, weights get a second file.

    The file declares only the first as an output. `other_outputs` declares the rest.
    """
    program = None
    with suppress(torch.onnx.OnnxExporterError):
        shapes = ({0: torch.export.Dim.DYNAMIC},)
        program = traced(network, pixels[[0, -1]], output_names=OUTPUTS, dynamic_shapes=shapes)
    if program is None or isinstance(_batch_size(program), int):
        # Some part's code fixes the batch's size, as `len` does.
        onnx.save(_for_each_photo(traced(network, pixels[:1]).model_proto), path)
        return
    with quietly():
        program.rename_axes({_batch_size(program): "N"})
        while len(program.model.graph.outputs) > 1:
            program.model.graph.outputs.pop()
        program.save(path)


def other_outputs(pairs: int) -> bytes:
    """Return bytes that, added to the end of the model's, declare its other outputs.

    Protocol Buffers merge two messages that follow each other.
    """
    scores = helper.make_tensor_value_info(OUTPUTS[1], TensorProto.FLOAT, ["N", pairs])
    familiar = helper.make_tensor_value_info(OUTPUTS[2], TensorProto.BOOL, ["N"])
    return onnx.ModelProto(graph=onnx.GraphProto(output=[scores, familiar])).SerializeToString()


def _batch_size(program: Any) -> Any:
    """Return the length of the input's first axis: a number if it is fixed, or else a symbol."""
    return program.model.graph.inputs[0].shape[0]


def _for_each_photo(model: onnx.ModelProto) -> onnx.ModelProto:
    """Turn a model for a batch of one into a loop over the photos of any batch."""
    graph = model.graph
    pixels = _with_axes(INPUT, graph.input[0], leading=["N"])
    probabilities = _with_axes(OUTPUTS[0], graph.output[0], leading=["N"])
    loop = helper.make_node("Scan", [INPUT], OUTPUTS, body=_loop_body(graph), num_scan_inputs=1)
    graph.CopyFrom(helper.make_graph([loop], graph.name, [pixels], [probabilities]))
    return model


def _loop_body(graph: onnx.GraphProto) -> onnx.GraphProto:
    """Wrap a graph for a batch of one, so that its input and outputs have no batch axis."""
    for node in graph.node:
        node.input[:] = ["one_photo" if name == INPUT else name for name in node.input]
    nodes = [
        helper.make_node("Constant", [], ["first_axis"], value_ints=[0]),
        helper.make_node("Unsqueeze", ["photo", "first_axis"], ["one_photo"]),
        *graph.node,
    ]
    rows = []
    for name, output in zip(OUTPUTS, graph.output, strict=True):
        nodes.append(helper.make_node("Squeeze", [output.name, "first_axis"], [f"{name}_row"]))
        rows.append(_with_axes(f"{name}_row", output, leading=[]))
    photo = _with_axes("photo", graph.input[0], leading=[])
    return helper.make_graph(nodes, "for_each_photo", [photo], rows, graph.initializer)


def _with_axes(name: str, value: onnx.ValueInfoProto, leading: list[str]) -> onnx.ValueInfoProto:
    """Declare a tensor like `value`, with the axes `leading` in place of its batch axis."""
    tensor = value.type.tensor_type
    sizes = [axis.dim_value for axis in tensor.shape.dim[1:]]
    return helper.make_tensor_value_info(name, tensor.elem_type, [*leading, *sizes])
