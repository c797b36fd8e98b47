"""The host's work for one batch of `defa-ut-zappos`, which a GPU would have to wait for.

Ours reads resized photos from a warm cache and draws their changes, which the device then makes.
The plain way decodes each photo, and changes and resizes it with torchvision. The photos are
JPEG files of UT-Zappos' size, and the backbone is never run.
"""

import torch
from photos import jpeg_table, workplace
from PIL import Image
from timing import show_ratio, side_by_side
from torchvision.transforms import v2

import czsl_core as czsl
from czsl_core.model.assembly import assemble, build_backbone
from czsl_core.runtime.runtime import Runtime
from czsl_core.testing.tiny import TinyDual
from czsl_core.training.batches import Batches


class ClipSized(TinyDual):
    """It takes photos as ViT-L/14 does."""

    def __init__(self, options, context):
        super().__init__(options, czsl.BackboneContext(image_size=224))


def reader(table):
    """A function that does the host's part of a batch, and that batch's size."""
    overrides = {"evaluation.feasibility": False}
    overrides["runtime.engine"] = "torch"  # As on a GPU.
    flags = {"backbone": ClipSized, "data": table, "device": "cpu"}
    settings = czsl.resolve("defa-ut-zappos", overrides=overrides, **flags)
    dataset, config = czsl.load_dataset(settings.config.data), settings.config
    model = assemble(settings, dataset, build_backbone(settings), None)
    batches = Batches(model, dataset, config, Runtime(config.runtime))
    plan = next(batches._plan(0, 0))
    return lambda: batches._read(plan), len(plan.ids)


def plain_reader(table, count):
    paths = sorted(table.parent.rglob("*.jpg"))[:count]
    transform = v2.Compose(
        [
            v2.Resize(224, v2.InterpolationMode.BICUBIC),
            v2.CenterCrop(224),
            v2.RandomHorizontalFlip(),
            v2.RandomPerspective(0.2),
            v2.RandomRotation(5),
            v2.PILToTensor(),
        ]
    )
    return lambda: torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])


def measure(photos, repeats):
    with workplace() as folder:
        table = jpeg_table(folder / "photos", photos, (136, 102))
        ours, count = reader(table)
        plain = plain_reader(table, count)
        return count, *side_by_side(ours, plain, repeats=repeats)


def main():
    count, ours, plain = measure(1500, 5)
    show_ratio(f"A batch of {count} photos", ours, plain, target=10)


if __name__ == "__main__":
    main()
