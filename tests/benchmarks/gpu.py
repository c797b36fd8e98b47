"""Photos a second on a GPU, against the bare backbone and against a plain DataLoader loop.

    python tests/benchmarks gpu

It downloads nothing: ViT-L/14 has random weights, and the photos are drawn JPEG files of
UT-Zappos' size. Each measurement lasts some seconds by the clock, after a warm-up.

- Ours is training with a warm cache, or the filling of an empty one, at the default precision.
- The bare backbone takes one batch that is already on the card, at the same precision: forwards,
  and backwards through what the run tunes. It has no heads, labels or optimiser.
- The plain loop is the field's: a DataLoader decodes and changes each photo with torchvision, the
  whole model runs in fp32, and each loss is read back. It has our model and losses, and loads no
  partners for MAA.

Without a card, this runs a tiny model on the CPU, which shows only that it works.
"""

import gc
import itertools
import math
import shutil
import sys
import time
from pathlib import Path

import torch
from photos import jpeg_table, workplace
from PIL import Image
from timing import peak_gb
from torch.utils.data import DataLoader
from torchvision import transforms

import czsl_core as czsl
from czsl_core.common.files import cache_folder
from czsl_core.features.filling import feature_source
from czsl_core.model.assembly import assemble, build_backbone
from czsl_core.runtime.runtime import Runtime, cores
from czsl_core.training.batches import MicroBatch
from czsl_core.training.objective import Objective
from czsl_core.training.trainer import Trainer

FILL = "filling the cache"
RUNS = {
    "defa-fusion with maa": (
        None,
        {
            "parts.composer": "defa-fusion",
            "parts.augmenter": "maa",
            "augmenter.maa.start": 0,
            "train.min_steps": 0,
        },
    ),
    "defa-ut-zappos": ("defa-ut-zappos", {"evaluation.feasibility": False}),
    "troika-ut-zappos": ("troika-ut-zappos", {}),
    "best": ("best", {"train.min_steps": 0}),
    FILL: ("zero-shot", {}),
}
VITL14 = {"parts.backbone": "clip-vitl14", "backbone.clip-vitl14.random_weights": True}
TROIKA_GB = 0.6
"""A bound on what one photo of Troika's takes in fp32. A batch that would not fit is split."""


class Photos(torch.utils.data.Dataset):
    """The training photos, as the authors' loaders give them."""

    def __init__(self, dataset, preprocessing, tuning):
        ids = dataset.ids("train")
        self.paths, self.labels = (
            [dataset.root / dataset.images[i] for i in ids],
            dataset.labels[ids],
        )
        side, bicubic = preprocessing.size, transforms.InterpolationMode.BICUBIC
        steps = [transforms.Resize(side, bicubic), transforms.CenterCrop(side)]
        if tuning.random_flip:
            steps += [transforms.RandomHorizontalFlip(), transforms.RandomPerspective()]
            steps += [transforms.RandomRotation(tuning.random_rotation)]
        normalise = transforms.Normalize(preprocessing.mean, preprocessing.std)
        self.transform = transforms.Compose([*steps, transforms.ToTensor(), normalise])

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        return row, self.labels[row], self.transform(Image.open(self.paths[row]).convert("RGB"))


class Case:
    """One run's model, and the three ways to take photos through it. Each yields their counts."""

    def __init__(self, title, table, overrides):
        recipe, own = RUNS[title]
        if title == "troika-ut-zappos" and torch.cuda.is_available():
            fit = (torch.cuda.mem_get_info()[1] / 1e9 - 4) / TROIKA_GB
            own = {"train.accumulate": 2 ** max(math.ceil(math.log2(128 / max(fit, 1))), 0)}
        settings = czsl.resolve(recipe, data=table, overrides=own | overrides)
        self.config, self.runtime = settings.config, Runtime(settings.config.runtime)
        self.dataset, self.trains = czsl.load_dataset(self.config.data), title != FILL
        model = assemble(settings, self.dataset, build_backbone(settings), None)
        self.model, self.extractor = model.to(self.runtime.device), model.extractor
        self.batch = self.config.train.batch_size // self.config.train.accumulate
        self.photos = Photos(
            self.dataset, self.extractor.backbone.preprocessing, self.config.tuning
        )

    def ours(self):
        with self.runtime.working():
            yield from self._epochs() if self.trains else self._fills()

    def _epochs(self):
        trainer = Trainer(self.model, self.dataset, self.config, self.runtime)
        for epoch in itertools.cycle(range(self.config.train.epochs)):
            trainer._epoch(epoch, 0)
            yield len(self.photos)

    def _fills(self):
        ids, depth = torch.from_numpy(self.dataset.ids("train")), self.extractor.finished
        while True:
            shutil.rmtree(cache_folder() / "features", ignore_errors=True)
            feature_source(self.dataset, ids, self.extractor, depth, self.runtime, "benchmark")
            yield len(ids)

    def bare(self):
        shape = self.batch, 3, *self.extractor.backbone.preprocessing.shape
        pixels, backbone = torch.randn(shape, device=self.runtime.device), self.extractor.backbone
        with self.runtime.working():
            while True:
                with self.runtime.autocast():
                    state = backbone.stem(pixels)
                    for index in range(len(backbone.blocks)):
                        state = backbone.run_block(index, state)
                    total = backbone.finish(state)[0].sum()
                if total.requires_grad:
                    total.backward()
                yield self.batch

    def _loader_workers(self):
        """Up to 8. Each keeps batches in shared memory, of which a container may have little."""
        shape = self.batch, 3, *self.extractor.backbone.preprocessing.shape
        free = shutil.disk_usage("/dev/shm").free if Path("/dev/shm").is_dir() else math.inf
        return int(min(cores(), 8, free / (3 * 4 * math.prod(shape))))

    def plain(self):
        device, objective = self.runtime.device, Objective(self.model.train(self.trains))
        weights = [each for each in self.model.parameters() if each.requires_grad]
        optimizer = torch.optim.Adam(weights, 1e-5) if self.trains else None
        workers = self._loader_workers() if device.type == "cuda" else 0
        endless = torch.utils.data.RandomSampler(self.photos, True, 10**7)
        loader = DataLoader(
            self.photos, self.batch, sampler=endless, num_workers=workers, pin_memory=bool(workers)
        )
        for batch in loader:
            ids, labels, pixels = (each.to(device) for each in batch)
            inputs = czsl.Activations(czsl.PIXELS, {"state": pixels})
            if optimizer is None:
                self.extractor.features(inputs).pooled.cpu()
            else:
                optimizer.zero_grad()
                loss = objective(
                    MicroBatch(
                        ids=ids,
                        labels=labels,
                        inputs=inputs,
                        partners=dict.fromkeys(
                            [*objective.augmenters, *(f"loss/{n}" for n in objective.losses)]
                        ),
                        progress=czsl.Progress(epoch=0, epochs=1, fraction=0),
                        weight=1,
                        ends_step=True,
                    )
                )
                loss.backward()
                optimizer.step()
                loss.item()
            yield len(ids)


def rate(work, seconds):
    """Photos a second, after one piece of `work` that is not counted."""

    def now():
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()

    next(work)
    began, photos = now(), next(work)
    while time.perf_counter() < began + seconds:
        photos += next(work)
    speed = photos / (now() - began)
    work.close()
    return speed


def measure(title, table, overrides, seconds):
    """Return a line of the report, and the photos a second of ours, the bare and the plain way."""
    case = Case(title, table, overrides)
    if on_card := case.runtime.device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    ours = rate(case.ours(), seconds)
    peak = torch.cuda.max_memory_allocated() / 1e9 if on_card else peak_gb()
    bare = rate(case.bare(), seconds)
    line = (
        f"{title}, {case.runtime.settings.precision}, {case.batch} photos a pass: {ours:,.0f} "
        f"photos/s, peak memory {peak:.1f} GB, {ours / bare:.2f}× the bare backbone (target 0.8), "
    )
    try:
        plain = rate(case.plain(), seconds)
        line += f"{ours / plain:.2f}× the plain loop (target 2)"
    except RuntimeError as error:  # Its workers or its memory may fail where ours do not.
        plain = math.nan
        line += f"and the plain loop failed: {czsl.utils.first_line(error)}"
    return line, (ours, bare, plain)


def tiny():
    sys.path.append(str(Path(__file__).parents[1] / "support"))
    import tiny_clip

    backbone = f"open-clip:{tiny_clip.random_clip()}"
    return {"parts.backbone": backbone, "tuning.image_size": 32, "runtime.device": "cpu"}


def main():
    if torch.cuda.is_available():
        card = torch.cuda.get_device_properties(0)
        print(f"{card.name}, torch {torch.__version__}, {cores()} cores", flush=True)
        # An epoch cannot be cut short, so a card of fewer multiprocessors gets fewer photos.
        count = 48 * card.multi_processor_count // (1 if card.major >= 8 else 4)
        overrides, seconds = VITL14, 5
    else:
        print("There is no CUDA device. These figures are of a tiny model, and mean nothing.")
        overrides, count, seconds = tiny(), 400, 0.2
    failed = False
    with workplace() as folder:
        table = jpeg_table(folder / "photos", count, (136, 102))
        for title in RUNS:
            try:
                print(measure(title, table, overrides, seconds)[0], flush=True)
            except (czsl.UserError, torch.OutOfMemoryError) as error:
                print(f"{title}: {error}", flush=True)
                failed = True
            gc.collect()
            torch.cuda.empty_cache()
    sys.exit(failed)


if __name__ == "__main__":
    main()
