"""DeFA's grid of B² fusions, forward and backward."""

from functools import partial

import torch
from synthetic import labels_only, model_of
from timing import show_ratio, side_by_side


def fusion_and_inputs(batch, width, layers):
    """The composer, both primitives [B, W], and the gradient [B, B, W] that a loss would send."""
    overrides = {"composer.defa-fusion.layers": layers}
    _, model = model_of(labels_only(4, 4, 8, 4, 8), width, overrides, composer="defa-fusion")
    primitives = (torch.randn(batch, width, requires_grad=True) for _ in range(2))
    return model.composer, *primitives, torch.randn(batch, batch, width)


def rows(fusion, attributes, objects):
    """Eq. 7 on B² concatenated rows."""
    left, right = torch.broadcast_tensors(attributes[:, None], objects)
    fused = fusion.network.rest(fusion.network.first(torch.cat([left, right], 2)))
    return torch.lerp(left + right, fused, fusion.options.residual_weight)


def grid(fusion, attributes, objects):
    return fusion.grid(attributes, objects)


def both_passes(way, fusion, attributes, objects, gradient):
    output = way(fusion, attributes, objects)
    inputs = [attributes, objects, *fusion.parameters()]
    return output, *torch.autograd.grad(output, inputs, gradient)


def main():
    for layers, target in ((1, 10), (3, None)):
        given = fusion_and_inputs(128, 1024, layers)
        ways = (partial(both_passes, way, *given) for way in (grid, rows))
        show_ratio(f"The grid, {layers}-layer fusion", *side_by_side(*ways, repeats=2), target)


if __name__ == "__main__":
    main()
