"""Stand-in data and parts that surround a part under test. No two of their sizes are equal."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from czsl_core.data.dataset import SPLITS, Dataset
from czsl_core.parts.augmenter import Augmenter, VirtualSamples
from czsl_core.parts.context import Context
from czsl_core.parts.labels import LabelEncoder
from czsl_core.parts.records import Embeddings, Partners
from czsl_core.parts.step import Step

ATTRIBUTES = ("dark blue", "old", "red", "small", "wet")
OBJECTS = ("apple", "car", "dog", "house", "shoes", "tree")
# Training photos per pair. As in the benchmarks, a seen pair (0) and an attribute may have none.
# "v" and "t" are the unseen pairs of validation and test.
_PLAN = """
    9 3 1 v 2 .
    4 t 5 1 . 2
    1 6 v 3 t .
    2 1 0 . 1 .
    . v . t . .
"""


@cache
def dataset() -> Dataset:
    """Return the stand-in dataset. It has no files: `pixels` generates its photos."""
    cells = np.array(_PLAN.split()).reshape(len(ATTRIBUTES), len(OBJECTS))
    seen = np.argwhere(np.char.isdigit(cells))
    counts = cells[tuple(seen.T)].astype(int)
    pairs = {s: np.argwhere(np.char.isdigit(cells) | (cells == s[0])) for s in ("val", "test")}
    labels = [seen.repeat(counts, 0), pairs["val"], pairs["test"]]
    names = tuple(f"{index:032x}" for index in range(sum(map(len, labels))))
    return Dataset(
        root=Path(),
        attributes=ATTRIBUTES,
        objects=OBJECTS,
        images=names,
        digests=names,
        labels=np.concatenate(labels),
        splits=np.arange(len(SPLITS)).repeat([len(each) for each in labels]),
        pairs={"train": seen, **pairs},
    )


def pixels(ids: Tensor, size: tuple[int, int]) -> Tensor:
    """Return uint8 photos [B, *size, 3] of coloured squares, the same for the same id."""
    shape = (len(dataset().images), 3, 3, 3)
    generator = torch.Generator().manual_seed(0)
    squares = torch.randint(256, shape, generator=generator, dtype=torch.uint8)
    return F.interpolate(squares[ids], size).permute(0, 2, 3, 1)


class PlainLabels(LabelEncoder):
    """A vector per attribute and object, and their sum for a pair."""

    width = 11

    def __init__(self, options: LabelEncoder.Options, context: Context) -> None:
        super().__init__(options, context)
        if self.aligned:
            self.width = context.backbone.projected_width
        self.attributes = nn.Parameter(torch.randn(len(context.attributes), self.width))
        self.objects = nn.Parameter(torch.randn(len(context.objects), self.width))

    def primitives(self) -> tuple[Tensor, Tensor]:
        return self.attributes, self.objects

    def pairs(self, pairs: Tensor) -> Tensor:
        return self.attributes[pairs[:, 0]] + self.objects[pairs[:, 1]]


class AlignedLabels(PlainLabels):
    """Label embeddings in the backbone's own space, as a text tower's are."""

    aligned = True

    def primitives(self) -> tuple[Tensor, Tensor]:
        return self.attributes + self._prompt(), self.objects + self._prompt()

    def pairs(self, pairs: Tensor) -> Tensor:
        return super().pairs(pairs) + self._prompt()

    def _prompt(self) -> Tensor | float:
        """Return one prompt's embedding [1, W] where the text tower is tuned, and otherwise 0."""
        tower = self.context.backbone.text
        if tower is None or tower.attached_at is None:
            return 0.0
        return tower(tower.token_vectors(torch.arange(3, device=self.objects.device))[None])


class EverySample(Augmenter):
    """An augmenter with every form of virtual sample, to exercise `blend`, `grid` and `virtual`."""

    def augment(self, step: Step, partners: Partners | None) -> list[VirtualSamples]:
        own = step.embeddings
        labels = step.labels
        share = torch.linspace(0.2, 0.9, len(labels), device=labels.device)
        mixed = VirtualSamples(
            embeddings=own.mix(own.apply(lambda each: each.roll(1, 0)), share),
            labels=labels,
            partner_labels=labels.roll(1, 0),
            share=share,
        )
        samples = [mixed, replace(mixed, blend=True)]
        if own.composed is not None:
            grid = step.composer.grid(own["attribute"][:2], own["object"][-4:])
            pairs = torch.cartesian_prod(labels[:2, 0], labels[-4:, 1])
            embeddings = Embeddings(composed=grid.flatten(0, 1))
            samples += [
                VirtualSamples(embeddings=embeddings, labels=pairs, candidates=pairs.unique(dim=0))
            ]
        return samples
