"""A model's ONNX graph, for batches of any size."""

from contextlib import suppress
from pathlib import Path

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from czsl_export.tracing import INPUT, quietly, traced

OUTPUT = "probabilities"


def write_graph(network: nn.Module, pixels: Tensor, path: Path) -> None:
    """Write a network from pixels [N, H, W, 3] to [N, C]. Past 2 GB, weights get a second file."""
    program = None
    with suppress(torch.onnx.OnnxExporterError):
        shapes = ({0: torch.export.Dim.DYNAMIC},)
        program = traced(network, pixels[[0, -1]], output_names=[OUTPUT], dynamic_shapes=shapes)
    if program is None or isinstance(size := program.model.graph.inputs[0].shape[0], int):
        # Some part's code fixes the batch's size, as `len` does.
        onnx.save(_for_each_photo(traced(network, pixels[:1]).model_proto), path)
        return
    with quietly():
        program.rename_axes({size: "N"})
        program.save(path)


def _for_each_photo(model: onnx.ModelProto) -> onnx.ModelProto:
    """Turn a model for a batch of one into a loop over the photos of any batch."""
    one = model.graph
    [pixels], [result] = one.input, one.output
    shape, [count] = (
        [d.dim_value for d in v.type.tensor_type.shape.dim[1:]] for v in (pixels, result)
    )
    for node in one.node:
        node.input[:] = ["one_photo" if name == INPUT else name for name in node.input]
    body = helper.make_graph(
        [
            helper.make_node("Constant", [], ["first_axis"], value_ints=[0]),
            helper.make_node("Unsqueeze", ["photo", "first_axis"], ["one_photo"]),
            *one.node,
            helper.make_node("Squeeze", [result.name, "first_axis"], ["row"]),
        ],
        "for_each_photo",
        [helper.make_tensor_value_info("photo", TensorProto.UINT8, shape)],
        [helper.make_tensor_value_info("row", TensorProto.FLOAT, [count])],
        one.initializer,
    )
    whole = helper.make_graph(
        [helper.make_node("Scan", [INPUT], [OUTPUT], body=body, num_scan_inputs=1)],
        one.name,
        [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, ["N", *shape])],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["N", count])],
    )
    model.graph.CopyFrom(whole)
    return model
