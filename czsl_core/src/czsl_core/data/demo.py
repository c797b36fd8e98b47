"""The demo dataset: a small set of coloured shapes, generated on demand."""

import math
import random
import shutil
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from czsl_core.common.errors import UserError
from czsl_core.common.files import cache_folder
from czsl_core.common.locks import locked
from czsl_core.common.new_folder import new_folder
from czsl_core.data.dataset import SPLITS, Dataset
from czsl_core.data.photos import digest_of

COLOURS = {
    "red": (215, 40, 40),
    "orange": (245, 140, 25),
    "yellow": (235, 220, 45),
    "green": (45, 165, 65),
    "blue": (45, 85, 220),
    "purple": (145, 55, 185),
}
# Each corner's angle in degrees and distance from the centre.
SHAPES = {
    "circle": [(10 * i, 0.9) for i in range(36)],
    "square": [(45 + 90 * i, 1.1) for i in range(4)],
    "triangle": [(120 * i, 1.1) for i in range(3)],
    "star": [(36 * i, 0.45 if i % 2 else 1.1) for i in range(10)],
    "cross": [(90 * i + a, r) for i in range(4) for a, r in ((-17, 1), (17, 1), (45, 0.41))],
}
UNSEEN = {
    "val": [("red", "square"), ("green", "star"), ("purple", "circle")],
    "test": [("blue", "triangle"), ("yellow", "cross"), ("orange", "circle"), ("red", "star")],
}
_FOLDER = "demo-1"  # A change to the drawing needs a new name.
_COMPRESS_LEVEL = 1


def demo_table() -> Path:
    """Return the demo set's `labels.csv` in the cache, drawing the set first unless complete."""
    folder = cache_folder() / _FOLDER
    if not _is_complete(folder):
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with locked(folder.with_suffix(".lock"), wait=True):
                if not _is_complete(folder):
                    shutil.rmtree(folder, ignore_errors=True)
                    with new_folder(folder) as partial:
                        draw(partial)
        except OSError as error:
            raise UserError(
                f"Cannot draw the demo set in {folder}: {error.strerror}. "
                "Set CZSL_CACHE to a folder that can be written."
            ) from error
    return folder / "labels.csv"


def dataset() -> Dataset:
    """Return the demo set, ordered as any data is: by split, pair and content."""
    table = demo_table()
    root = table.parent
    attributes = sorted(COLOURS)
    objects = sorted(SHAPES)
    rows = []
    for line in table.read_text("utf-8").split()[1:]:
        image, colour, shape, split = line.split(",")
        pair = attributes.index(colour), objects.index(shape)
        rows.append((SPLITS.index(split), pair, digest_of(root / image), image))
    split_ids, pairs, digests, images = zip(*sorted(rows), strict=True)
    splits = np.array(split_ids)
    labels = np.array(pairs)
    return Dataset(
        root=root,
        attributes=tuple(attributes),
        objects=tuple(objects),
        images=images,
        digests=digests,
        labels=labels,
        splits=splits,
        pairs={split: np.unique(labels[splits == i], axis=0) for i, split in enumerate(SPLITS)},
    )


def _is_complete(folder: Path, photos: int = 600) -> bool:
    return (folder / "labels.csv").exists() and len(list(folder.glob("images/*.png"))) == photos


def draw(folder: Path, photos: int = 600, size: int = 64, seed: int = 0) -> Path:
    """Write `images/` and `labels.csv` into `folder`, and return the table's path.

    There are 6 colours and 5 shapes. 23 pairs are seen, with unequal counts; 3 are unseen in val
    and 4 in test. At least 40 photos are needed to show them all.

    Args:
        folder: Where to write. It is made if it does not exist.
        photos: The number of photos.
        size: Their width and height, in pixels.
        seed: The seed of their backgrounds, positions and shades.
    """
    if photos < 40:
        raise UserError(f"The set of shapes needs at least 40 photos, not {photos}.")
    generator = random.Random(seed)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    lines = ["image,attribute,object,split"]
    for number, (colour, shape, split) in enumerate(_plan(photos)):
        image = f"images/{number:04d}.png"
        _photo(colour, shape, size, generator).save(folder / image, compress_level=_COMPRESS_LEVEL)
        lines.append(f"{image},{colour},{shape},{split}")
    (folder / "labels.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder / "labels.csv"


def _plan(photos: int) -> list[tuple[str, str, str]]:
    unseen = UNSEEN["val"] + UNSEEN["test"]
    seen = [(colour, shape) for colour in COLOURS for shape in SHAPES]
    seen = [pair for pair in seen if pair not in unseen]
    # Reordered, so that no colour has all the common pairs.
    seen = [seen[7 * i % len(seen)] for i in range(len(seen))]
    plan = []
    for split, pairs in UNSEEN.items():
        for cycle in (pairs, seen):
            plan += [(*cycle[i % len(cycle)], split) for i in range(photos // 10)]
    # Every seen pair gets one photo, and the rest go by a long-tailed share.
    spare = photos - len(plan) - len(seen)
    weights = [1 / (rank + 3) for rank in range(len(seen))]
    counts = [1 + int(spare * weight / sum(weights)) for weight in weights]
    counts[0] += photos - len(plan) - sum(counts)
    for pair, count in zip(seen, counts, strict=True):
        plan += [(*pair, "train")] * count
    return plan


def _photo(colour: str, shape: str, size: int, generator: random.Random) -> Image.Image:
    between = generator.uniform
    side = 3 * size  # Drawn large and reduced, for smooth edges.
    grey = between(150, 245) if generator.random() < 0.7 else between(15, 70)
    red, green, blue = (round(grey + between(-10, 10)) for _ in range(3))
    image = Image.new("RGB", (side, side), (red, green, blue))
    radius = between(0.24, 0.38) * side
    x, y = (between(1.1 * radius, side - 1.1 * radius) for _ in range(2))
    turn = between(-20, 20)
    shade = between(0.8, 1.05)
    corners = [
        (
            x + radius * reach * math.sin(math.radians(angle + turn)),
            y - radius * reach * math.cos(math.radians(angle + turn)),
        )
        for angle, reach in SHAPES[shape]
    ]
    fill = tuple(min(255, round(value * shade + between(-14, 14))) for value in COLOURS[colour])
    ImageDraw.Draw(image).polygon(corners, fill=fill)
    return image.reduce(3)
