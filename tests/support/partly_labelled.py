"""The small shop with a split of its own, and photos that have only a colour or only a type.

Red bags and green hats are held out, so only blue, gold, shoes and coats can train on one label.
"""

from itertools import compress
from pathlib import Path

from shop import photo, products

HELD_OUT = {("red", "bag"): "val", ("green", "hat"): "test"}


def whole_rows(folder):
    """Five photos of each pair. Of a seen pair, three train."""
    rows = products(folder / "whole", each=5)
    for number, row in enumerate(rows):
        usual = ("train", "train", "train", "val", "test")[number % 5]
        row["split"] = HELD_OUT.get((row["colour"], row["type"]), usual)
    return rows


def row_of(folder, number, colour, type_, only=None, **cells):
    """A row of the photo `pNUMBER.jpg`, with `only` its "colour" or its "type", or with both."""
    image = photo(folder / "further" / f"p{number}.jpg", colour, type_, 5000 + number)
    row = {"image": image, "colour": colour, "type": type_, "sku": f"p{number}", "split": "train"}
    if only:
        row["type" if only == "colour" else "colour"] = ""
    return row | cells


def partial_rows(folder):
    """p0 to p3 train. p4 and p5 could be of a held-out pair."""
    return [
        row_of(folder, 0, "blue", "bag", "colour"),
        row_of(folder, 1, "gold", "hat", "colour"),
        row_of(folder, 2, "red", "shoe", "type"),
        row_of(folder, 3, "green", "coat", "type"),
        row_of(folder, 4, "red", "coat", "colour"),
        row_of(folder, 5, "blue", "hat", "type"),
    ]


def trained(dataset):
    """The names of the photos that train on one label."""
    return {Path(image).stem for image in compress(dataset.partial.images, dataset.partial_trains)}
