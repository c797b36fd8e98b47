import pytest
import torch

import czsl_core as czsl
import tiny_clip


@pytest.fixture(scope="session")
def open_backbone():
    def make(model, name="open-clip", image_size=None, image_height=None, **options):
        cls = czsl.get_part("backbone", name)
        options |= {} if model is None else {"model": str(model)}
        context = czsl.BackboneContext(image_size=image_size, image_height=image_height)
        return cls(cls.Options(**options), context)

    return make


@pytest.fixture(scope="session")
def backbone(open_backbone):
    return open_backbone(tiny_clip.random_clip())


@pytest.fixture(scope="session")
def reference():
    model, preprocess, tokenizer = tiny_clip.reference(tiny_clip.random_clip())
    return model.requires_grad_(False), preprocess, tokenizer


@pytest.fixture
def part(backbone):
    """Builds a label encoder or a word source. Some names are one token, and some several."""

    def make(
        kind,
        name,
        attributes=("red", "navy blue", "navy", "unripe"),
        objects=("car", "boots mid-calf", "café"),
        backbone=backbone,
        **options,
    ):
        seen = torch.tensor([[0, 0], [len(attributes) - 1, len(objects) - 1]])
        context = czsl.Context(
            attributes=attributes,
            objects=objects,
            train_labels=seen,
            seen_pairs=seen,
            backbone=backbone,
            embeddings=frozenset(czsl.PATHS),
            paths={},
        )
        cls = czsl.get_part(kind, name)
        return cls(cls.Options(**options), context).eval()

    return make
