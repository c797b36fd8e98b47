"""mixup, CutMix and manifold mixup."""
