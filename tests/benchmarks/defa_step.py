"""A step of `defa-ut-zappos` in bf16 on random weights, beside the same step in another checkout.

    python tests/benchmarks/defa_step.py [CHECKOUT]

The labels have UT-Zappos' counts, the photos are not augmented, and the cache is warm. Times are
processor seconds on one thread. Each side has a process of its own, so that its peak is its own.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from timing import peak_gb
from true_size import noise_photos, on_random_vitl14

from czsl_core.model.assembly import assemble, build_backbone
from czsl_core.runtime.runtime import Runtime
from czsl_core.training.trainer import Trainer

ATTRIBUTES, OBJECTS, SEEN_PAIRS = 16, 12, 83
STEPS = 2
SETTINGS = {
    "runtime.precision": "bf16",
    "evaluation.feasibility": False,
    "tuning.random_flip": False,
    "tuning.random_perspective": 0,
    "tuning.random_rotation": 0,
}


def trainer_on(dataset, settings, runtime):
    model = assemble(settings, dataset, build_backbone(settings), None)
    return Trainer(model, dataset, settings.config, runtime)


def measure():
    """Print the median seconds of a step, after one that is not counted, and the peak memory."""
    torch.set_num_threads(1)
    settings = on_random_vitl14("defa-ut-zappos", SETTINGS)
    runtime, random = Runtime(settings.config.runtime), np.random.default_rng(0)
    chosen = np.sort(random.choice(ATTRIBUTES * OBJECTS, SEEN_PAIRS, replace=False))
    pairs = np.stack(np.divmod(chosen, OBJECTS), 1)
    labels = random.choice(pairs, settings.config.train.batch_size)
    seconds = []
    with noise_photos(labels, pairs, ATTRIBUTES, OBJECTS) as dataset, runtime.working():
        trainer = trainer_on(dataset, settings, runtime)
        for epoch in range(STEPS + 1):
            began = time.process_time()
            trainer._epoch(epoch, phase=0)
            seconds.append(time.process_time() - began)
    print(json.dumps([np.median(seconds[1:]), peak_gb()]))


def in_checkout(checkout):
    sources = [*checkout.glob("czsl_*/src"), *checkout.glob("plugins/*/src")]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sources))}
    with tempfile.TemporaryDirectory() as elsewhere:
        command = [sys.executable, Path(__file__).resolve(), "--measure"]
        return json.loads(subprocess.check_output(command, env=variables, cwd=elsewhere))


def main():
    if sys.argv[1:] == ["--measure"]:
        return measure()
    seconds, peak = in_checkout(Path(__file__).resolve().parents[2])
    print(f"A step of 128 photos: {seconds:.1f} s, peak memory {peak:.1f} GB", flush=True)
    for checkout in sys.argv[1:]:
        theirs, their_peak = in_checkout(Path(checkout).resolve())
        print(f"In {checkout}: {theirs:.1f} s, {their_peak:.1f} GB; {theirs / seconds:.2f}×")


if __name__ == "__main__":
    main()
