"""The inference cost of one photo, in GFLOPs."""

import torch
from PIL import Image
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from czsl_core import PART_KINDS, RunFolder, load_run


def gflops(folder: RunFolder) -> float:
    """Count the GFLOPs from a photo's pixels to its seen-pair scores, with labels already encoded.

    Matrix products, convolutions and attention count, a multiply-add as two operations.
    """
    run = load_run(folder.path, device="cpu", precision="fp32")
    for part in (each for kind in PART_KINDS for each in run.parts(kind).values()):
        part.requires_grad_(False)  # The counter's hooks fail on weights that want a gradient.
    candidates = run.candidates(torch.tensor(RunFolder(folder.path).dataset.pairs["train"]))
    # The counter does not see into the CPU's fused attention kernels.
    fast = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            run.score(run.embed(run.features([Image.new("RGB", (64, 64))])), candidates)
    finally:
        torch.backends.mha.set_fastpath_enabled(fast)
    return counter.get_total_flops() / 1e9
