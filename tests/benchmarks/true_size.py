"""Training steps of ViT-L/14, on random weights, with C-GQA's attributes, objects and pairs.

    python tests/benchmarks/true_size.py [STEPS]

Times are processor seconds on one thread, with a warm cache. The
photos are noise, and each run has a process of its own. A step takes minutes: the default is one.
"""

import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image
from prompts import CGQA, random_pairs
from timing import alone, peak_gb

from czsl_core.common.options import nest
from czsl_core.data.dataset import Dataset
from czsl_core.data.photos import digest_of
from czsl_core.model.assembly import assemble, build_backbone
from czsl_core.runtime.runtime import Runtime
from czsl_core.settings.layers import Layer
from czsl_core.settings.recipes import find_file, read_recipe
from czsl_core.settings.resolve import resolve_layers
from czsl_core.training.trainer import Trainer

CARD_GB = 24
"""DeFA's authors trained on an RTX 4090."""
BACKBONE = {"parts.backbone": "clip-vitl14", "backbone.clip-vitl14.random_weights": True}
RUNS = {
    "The headline command": (
        "default",
        {
            "train.min_steps": 0,
            "parts.composer": "defa-fusion",
            "parts.augmenter": "maa",
            "augmenter.maa.start": 0,
            "augmenter.maa.probability": 1,
        },
    ),
    "defa-cgqa": ("defa-cgqa", {}),
    "troika-cgqa": ("troika-cgqa", {}),
}


def on_random_vitl14(recipe, values):
    values = BACKBONE | {"runtime.device": "cpu"} | values
    tables = read_recipe(find_file("recipe", recipe)) if recipe else []
    return resolve_layers([*map(Layer, tables), Layer(nest(values), explicit=True)])


@contextmanager
def noise_photos(labels, pairs, attributes, objects):
    """A training set and an empty cache. Photos repeat, so that the cache fills in one batch."""
    with tempfile.TemporaryDirectory() as name, patch.dict(os.environ, CZSL_CACHE=f"{name}/cache"):
        root, images = Path(name), tuple(f"{i % 16}.png" for i in range(len(labels)))
        for seed, image in enumerate(images[:16]):
            noise = np.random.default_rng(seed).integers(256, size=(224, 224, 3), dtype=np.uint8)
            Image.fromarray(noise).save(root / image)
        yield Dataset(
            root=root,
            attributes=tuple(f"attribute {i:03}" for i in range(attributes)),
            objects=tuple(f"object {i:03}" for i in range(objects)),
            images=images,
            digests=tuple(digest_of(root / image) for image in images),
            labels=labels,
            splits=np.zeros(len(labels), np.int64),
            pairs={"train": pairs},
        )


def steps(recipe, values, count):
    """The batch size, seconds per step, peak memory, and the terms of the loss."""
    settings = on_random_vitl14(recipe, values)
    batch, runtime = settings.config.train.batch_size, Runtime(settings.config.runtime)
    pairs = np.unique(random_pairs(*CGQA).numpy(), axis=0)
    # Two attributes to each object, so that every photo has a partner for MAA.
    by_object = [pairs[pairs[:, 1] == each] for each in range(CGQA[1])]
    labels = np.concatenate([each[[0, -1]] for each in by_object if len(each) > 1])[: count * batch]
    with noise_photos(labels, pairs, *CGQA[:2]) as dataset, runtime.working():
        model = assemble(settings, dataset, build_backbone(settings), None)
        trainer = Trainer(model, dataset, settings.config, runtime)
        began = time.process_time()
        terms = trainer._epoch(0, phase=0)
        return batch, (time.process_time() - began) / count, peak_gb(), terms


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    peaks = []
    for title, run in RUNS.items():
        batch, seconds, peak, terms = alone(steps, *run, count)
        peaks.append(peak)
        print(
            f"{title}, batch {batch}, {CGQA[2]:,} seen pairs: {seconds:.0f} s a step (of {count}), "
            f"peak memory {peak:.1f} GB, {peak / CARD_GB:.2f}× the paper's {CARD_GB} GB "
            f"(target under 1×). Terms: {', '.join(terms)}",
            flush=True,
        )
    sys.exit(max(peaks) >= CARD_GB)


if __name__ == "__main__":
    main()
