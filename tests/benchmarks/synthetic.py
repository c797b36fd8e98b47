"""Models at true sizes on a backbone that is never run: its features are drawn at random."""

import numpy as np
from torch import nn

import czsl_core as czsl
from czsl_core.data.dataset import Dataset
from czsl_core.model.assembly import assemble, build_backbone, look_up_words


class Flat(czsl.Backbone):
    """Twelve blocks that do nothing, on tokens as wide as ViT-B's."""

    def __init__(self, options, context):
        super().__init__(options, context)
        self.preprocessing, self.layers = czsl.Preprocessing(size=8), [nn.Identity()] * 12

    @property
    def blocks(self):
        return self.layers

    def stem(self, pixels):
        return pixels.new_zeros(len(pixels), 5, 768)

    def finish(self, state):
        return state[:, 0], state


def labels_only(attributes, objects, seen, unseen, photos):
    """A dataset without files: one training photo per seen pair, and `photos` in validation."""
    random = np.random.default_rng(0)
    chosen = random.choice(attributes * objects, seen + unseen, replace=False)
    pairs = np.stack(np.divmod(chosen, objects), 1)
    halves = (
        random.integers(0, seen, photos // 2),
        random.integers(seen, len(pairs), photos - photos // 2),
    )
    labels = np.concatenate([pairs[:seen], pairs[np.concatenate(halves)]])
    return Dataset(
        root=None,
        attributes=tuple(f"attribute {i:04}" for i in range(attributes)),
        objects=tuple(f"object {i:04}" for i in range(objects)),
        images=(),
        digests=(),
        labels=labels,
        splits=(np.arange(len(labels)) >= seen).astype(np.int64),
        pairs={"train": pairs[:seen], "val": pairs},
    )


def model_of(dataset, width, overrides=None, **flags):
    """Its settings, and a fresh model whose joint space is `width` wide."""
    overrides = {"words.random.width": width, "labels.word-mlp.layers": 1} | (overrides or {})
    settings = czsl.resolve(
        backbone=Flat, words="random", device="cpu", overrides=overrides, **flags
    )
    backbone = build_backbone(settings)
    words = look_up_words(settings, dataset, backbone)
    return settings, assemble(settings, dataset, backbone, words)
