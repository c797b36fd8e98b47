"""3 × 3 convolutions in a quarter of the multiplications, which ONNX Runtime does not do itself.

This is F(4 × 4, 3 × 3) of Lavin and Gray, Fast Algorithms for Convolutional Neural Networks: a
tile d of 6 × 6 cells gives 4 × 4 outputs as Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A.
"""

import math
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

_FEWEST_CHANNELS = 64
"""With fewer, the transforms cost more than they save."""
_POINTS = np.array([0, 1, -1, 2, -0.5])
"""Where the polynomials are evaluated, beside infinity."""
_PLAIN = {"strides": [1, 1], "dilations": [1, 1], "pads": [1, 1, 1, 1], "group": 1}


def _powers(count: int) -> Any:
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


_OUTPUT, _KERNEL, _INPUT = (
    np.kron(each, each).astype(np.float32)
    for each in (_powers(4).T, _powers(3), np.linalg.inv(_powers(6)).T)
)


def use_winograd(model: ir.Model) -> None:
    """Replace the convolutions that gain by it, in a graph of fixed shapes."""
    graph = model.graph
    for node in [node for node in graph if node.op_type == "Conv" and _fits(node)]:
        tape = ir.tape.Tape()
        result = _convolve(tape, *node.inputs)
        for constant in tape.initializers:
            graph.register_initializer(constant)
        ir.convenience.replace_nodes_and_values(
            graph, node, [node], tape.nodes, node.outputs, [result]
        )
    RemoveUnusedNodesPass()(model)


def _fits(node: Any) -> bool:
    maps, weight, *bias = node.inputs
    given = {key: node.attributes[key].value for key in _PLAIN if key in node.attributes}
    plain = {k: v if isinstance(v, int) else list(v) for k, v in given.items()} == _PLAIN
    if not plain or any(each and each.const_value is None for each in (weight, *bias)):
        return False
    wide = min(weight.shape[:2]) >= _FEWEST_CHANNELS and tuple(weight.shape[2:]) == (3, 3)
    return wide and maps.shape is not None and min(maps.shape[2:]) >= 4


def _convolve(tape: Any, maps: Any, weight: Any, bias: Any = None) -> ir.Value:
    def op(kind: str, *inputs: Any, **attributes: Any) -> ir.Value:
        return tape.op(
            kind,
            [each if isinstance(each, ir.Value) else constant(each) for each in inputs],
            attributes,
        )

    def constant(values: Any) -> ir.Value:
        name = f"{weight.name}/{maps.name}/{len(tape.initializers)}"
        return tape.initializer(ir.tensor(np.ascontiguousarray(values)), name)

    count, channels, height, width = maps.shape
    rows, columns = math.ceil(height / 4), math.ceil(width / 4)
    places = np.full((4 * rows + 2, 4 * columns + 2), height * width)
    places[1 : height + 1, 1 : width + 1] = np.arange(height * width).reshape(height, width)
    tiles = np.lib.stride_tricks.sliding_window_view(places, (6, 6))[::4, ::4].transpose(2, 3, 0, 1)
    outputs = np.arange(16 * rows * columns).reshape(4, 4, rows, columns).transpose(2, 0, 3, 1)
    kernels = _KERNEL @ weight.const_value.numpy().transpose(2, 3, 1, 0).reshape(9, -1)

    # With the cells first, a tile's are gathered as whole rows. The last row is the padding.
    cells = op("Reshape", op("Transpose", maps, perm=[2, 3, 0, 1]), [height * width, -1])
    cells = op("Concat", cells, np.zeros((1, count * channels), np.float32), axis=0)
    cells = op("MatMul", _INPUT, op("Reshape", op("Gather", cells, tiles.ravel()), [36, -1]))
    cells = op(
        "MatMul", op("Reshape", cells, [36, -1, channels]), kernels.reshape(36, channels, -1)
    )
    cells = op("MatMul", _OUTPUT, op("Reshape", cells, [36, -1]))
    cells = op("Reshape", cells, [outputs.size, count, -1])
    cells = op("Gather", cells, outputs.reshape(4 * rows, -1)[:height, :width])
    return op("Transpose", op("Add", cells, bias) if bias else cells, perm=[2, 3, 0, 1])
