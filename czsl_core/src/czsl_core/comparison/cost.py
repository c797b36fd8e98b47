"""The arithmetic that one photo costs."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from czsl_core.model.assembly import assemble, build_backbone
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.stored import stored_layer
from czsl_core.settings.layers import Layer
from czsl_core.settings.resolve import resolve_layers


def gflops(run: RunFolder) -> float:
    """From a photo's pixels to its scores for the seen pairs, with the labels already encoded.

    Matrix products, convolutions and attention count, a multiply-add as two operations.
    """
    settings = resolve_layers([stored_layer(run), Layer({"runtime": {"compile": False}})])
    backbone = build_backbone(settings)
    model = assemble(settings, RunFolder(run.path).dataset, backbone, run.words)
    model.requires_grad_(False)
    candidates, shape = model.candidates(model.seen_pairs), backbone.preprocessing.shape
    inputs = model.tower.normalised(torch.zeros(1, *shape, 3, dtype=torch.uint8))
    # The counter does not see into the CPU's fused attention kernels.
    fast = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            model.score(model.embed(inputs), candidates)
    finally:
        torch.backends.mha.set_fastpath_enabled(fast)
    return counter.get_total_flops() / 1e9
