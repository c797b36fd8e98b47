"""Filling the cache with CLIP at 224 pixels, beside open_clip's plain loop and OpenVINO.

    python tests/benchmarks/clip_filling.py [BACKBONE]...

All read the same JPEG files with OpenAI's architecture and random weights. Times are processor
seconds a photo on one thread, taken in turns; ours include writing the cache, and no one's include
building or compiling the model. OpenVINO is timed if it is installed. Its package brings one that
reports usage, so use `pip install --no-deps openvino`.
"""

import os
import sys
import tempfile
from importlib.util import find_spec

import open_clip
import torch
from photos import jpeg_table, workplace
from PIL import Image
from timing import side_by_side

import czsl_core as czsl
from czsl_core.features.filling import feature_source
from czsl_core.model.assembly import build_backbone
from czsl_core.model.extractor import FeatureExtractor
from czsl_core.runtime.precision import cpu_has_bf16
from czsl_core.runtime.runtime import Runtime

CASES = {"clip-vitl14": ("ViT-L-14-quickgelu", 32), "clip-vitb16": ("ViT-B-16-quickgelu", 64)}
PLAIN_BATCH, OPENVINO_BATCH = 16, 1


def our_fill(name, table, count, precision):
    overrides = {f"backbone.{name}.random_weights": True}
    settings = czsl.resolve("zero-shot", data=table, backbone=name, overrides=overrides)
    runtime = Runtime(czsl.RuntimeSettings(device="cpu", precision=precision))
    dataset = czsl.load_dataset(settings.config.data)
    extractor = FeatureExtractor(build_backbone(settings), [], settings.config).eval()

    def fill():
        os.environ["CZSL_CACHE"] = tempfile.mkdtemp(dir=table.parent)
        ids = torch.arange(count)
        with runtime.working():
            feature_source(dataset, ids, extractor, extractor.finished, runtime, name)

    return fill


def loop(encode, transform, paths, size):
    def run():
        for start in range(0, len(paths), size):
            photos = [transform(Image.open(each)) for each in paths[start : start + size]]
            with torch.inference_mode():
                encode(torch.stack(photos))

    return run


def on_openvino(visual, hints):
    import openvino

    example = torch.zeros(OPENVINO_BATCH, 3, 224, 224)
    model = openvino.convert_model(torch.export.export(visual, (example,)))
    compiled = openvino.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": 1, **hints})
    return lambda pixels: compiled(pixels.numpy())


def measure(name, folder):
    architecture, count = CASES[name]
    table = jpeg_table(folder / "photos", 240, (136, 102))
    paths = sorted(table.parent.glob("images/*"))[:count]
    model, _, transform = open_clip.create_model_and_transforms(architecture)
    visual = model.visual.eval().requires_grad_(False)
    ways = {
        "open_clip in fp32": loop(visual, transform, paths, PLAIN_BATCH),
        "czsl in fp32": our_fill(name, table, count, "fp32"),
    }
    peers = {"OpenVINO in fp32": {"INFERENCE_PRECISION_HINT": "f32"}}
    if cpu_has_bf16():
        ways["czsl in bf16"] = our_fill(name, table, count, "bf16")
        peers["OpenVINO's defaults"] = {}
    for title, hints in peers.items() if find_spec("openvino") else ():
        ways[title] = loop(on_openvino(visual, hints), transform, paths, OPENVINO_BATCH)
    times = side_by_side(*ways.values(), repeats=1)
    for title, seconds in zip(ways, times, strict=True):
        print(f"{name}, {title}: {seconds / count:.3f} s a photo, {times[0] / seconds:.2f}×")


def main():
    for name in sys.argv[1:] or CASES:
        with workplace() as folder:
            measure(name, folder)


if __name__ == "__main__":
    main()
