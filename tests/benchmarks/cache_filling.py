"""Filling the cache from JPEG files, against the bare ResNet-18 on tensors that are ready.

The decoding threads' time is counted too, as on a machine with no core to spare.
"""

import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import torch
from PIL import Image
from timing import peak_gb, side_by_side

import czsl_core as czsl
from czsl_core.data import demo
from czsl_core.data.loading import load_dataset
from czsl_core.features.filling import feature_source
from czsl_core.model.assembly import build_backbone
from czsl_core.model.extractor import FeatureExtractor
from czsl_core.runtime import Runtime

PHOTOS, BATCH = 256, 16


def jpeg_table(folder):
    """Photos of 320 × 320, with the grain that makes a real one slow to decode."""
    table = demo.draw(folder, PHOTOS, 320)
    for path in list(folder.glob("images/*.png")):
        grain = Image.effect_noise((320, 320), 64).convert("RGB")
        Image.blend(Image.open(path), grain, 0.1).save(path.with_suffix(".jpg"), quality=90)
    table.write_text(table.read_text().replace(".png", ".jpg"))
    return table


def measure(folder):
    overrides = {"backbone.resnet18.random_weights": True}
    settings = czsl.resolve(data=jpeg_table(folder), device="cpu", overrides=overrides)
    dataset, runtime = load_dataset(settings.config.data), Runtime(settings.config.runtime)
    backbone, ids = build_backbone(settings), torch.arange(PHOTOS)
    tower = FeatureExtractor(
        backbone, [czsl.Needs(depths=(1, 2, 3), grid=7)], settings.config
    ).eval()
    ready = torch.randn(BATCH, 224, 224, 3).permute(0, 3, 1, 2)

    def fill():
        os.environ["CZSL_CACHE"] = tempfile.mkdtemp(dir=folder)
        feature_source(dataset, ids, tower, tower.frozen_depth, runtime, "resnet18")

    @torch.no_grad()
    def bare():
        for _ in range(PHOTOS // BATCH):
            state = backbone.stem(ready)
            for index in range(len(backbone.blocks)):
                state = backbone.run_block(index, state)
            backbone.finish(state)

    return side_by_side(fill, bare, repeats=2)


def main():
    with tempfile.TemporaryDirectory() as name, patch.dict(os.environ, CZSL_CACHE=name):
        ours, bare = measure(Path(name))
    print(
        f"Filling the cache: {PHOTOS / ours:.1f} photos/s against {PHOTOS / bare:.1f}, "
        f"{bare / ours:.0%} (target 80%), peak memory {peak_gb():.1f} GB"
    )


if __name__ == "__main__":
    main()
