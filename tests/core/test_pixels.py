"""Sizes and random changes: what reaches the backbone."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as theirs

import czsl_core
import kit
from czsl_core import Preprocessing, UserError
from czsl_core.features.augmentation import augment_photo
from czsl_core.features.pixels import preprocess
from czsl_core.settings.schema import Tuning
from czsl_core.testing.tiny import TinyVit


def gradient(width=136, height=102):
    """Red is a pixel's column, and green its row."""
    columns, rows = np.meshgrid(np.arange(width), np.arange(height))
    return Image.fromarray(np.stack([columns, rows, 0 * rows + 255], 2).astype(np.uint8))


@pytest.mark.parametrize(
    ("typed", "stored"),
    [("128", 128), (128, 128), ("128x96", "128x96"), ("128 X 96", "128x96"), ("128×96", "128x96")],
)
def test_a_size_is_read_as_typed(typed, stored):
    assert czsl_core.resolve(image_size=typed).tables.tuning.image_size == stored


@pytest.mark.parametrize("typed", ["128x", "128x4", "4096", "128,96", "12.5", "128x96x3", "-64"])
def test_another_size_is_refused(typed):
    assert "as in 128x96" in kit.refused("run", "--dry-run", f"--image-size={typed}")


def test_width_by_height_keeps_the_whole_photo_and_one_side_its_middle():
    def seen(size, **overrides):
        wanted = kit.build(None, overrides, image_size=size)[0].extractor.backbone.preprocessing
        return preprocess(gradient(), wanted)

    whole = gradient().resize((64, 24), Image.Resampling.BICUBIC)
    assert np.array_equal(seen("64x24"), whole)
    assert seen("32x32")[0, 0, 0] < 3 and seen(32)[0, 0, 0] > 15
    cropped = seen("64x24", **{"tuning.resize": "crop"})
    assert cropped.shape == (24, 64, 3) and cropped[0, 0, 0] < 3 and cropped[0, 0, 1] > 20


@pytest.mark.parametrize("size", [(136, 102), (45, 70), (33, 33)])
def test_a_square_is_cut_as_torchvision_cuts_it(size):
    scaled = theirs.resize(gradient(*size), [40], Image.Resampling.BICUBIC)
    found = preprocess(gradient(*size), Preprocessing(size=32, crop_fraction=0.8))
    assert np.array_equal(found, theirs.center_crop(scaled, [32, 32]))


def test_a_run_on_oblong_photos_is_stored_and_cached_apart(tmp_path):
    runs = [kit.train(tmp_path / size, "cot", image_size=size) for size in ("48x24", "24x48")]
    assert runs[0].metrics != runs[1].metrics
    assert czsl_core.load_run(runs[0].path, device="cpu").evaluate() == runs[0].metrics
    assert "48x24" in kit.czsl("cache").stdout


def test_a_transformer_that_knows_only_squares_is_refused():
    with pytest.raises(UserError, match=r"cannot take photos of 32x36.*--image-size 32"):
        kit.build(backbone=TinyVit, image_size="32x36")


def test_crops_keep_the_share_of_the_area_that_is_set():
    tuning = Tuning(random_crop=True, crop_area=0.08)
    sizes = np.array([augment_photo(gradient(), tuning, [seed]).size for seed in range(300)])
    areas, aspects = sizes.prod(1) / (136 * 102), sizes[:, 0] / sizes[:, 1]
    assert 0.08 <= areas.min() < 0.12 and areas.max() > 0.85
    assert 0.72 < aspects.min() < 0.8 and 1.25 < aspects.max() < 1.38


def test_a_warp_is_torchvisions_for_the_same_corners():
    changed = 0
    for seed in range(20):
        random, expected = np.random.default_rng([seed]), gradient()
        if random.random() < 0.5:
            corners = np.array([[0, 0], [136, 0], [136, 102], [0, 102]])
            moved = np.abs(corners - random.uniform(0, 0.25, (4, 2)) * [136, 102])
            expected = theirs.perspective(expected, corners.tolist(), moved.tolist())
            changed += 1
        found = augment_photo(gradient(), Tuning(random_perspective=0.5), [seed])
        assert np.abs(np.array(found, float) - np.array(expected)).mean() < 0.1
    assert 5 <= changed <= 15


def test_rotations_stay_within_their_angle():
    def degrees(seed):
        row = np.array(augment_photo(gradient(), Tuning(random_rotation=5), [seed]), float)[51]
        return np.degrees(np.arcsin(np.polyfit(np.arange(100), row[18:118, 1], 1)[0]))

    angles = [degrees(seed) for seed in range(60)]
    assert -5.2 < min(angles) < -4 and 4 < max(angles) < 5.2


@pytest.mark.parametrize("change", ["flip", "crop", "perspective", "rotation"])
def test_each_change_reaches_training_and_repeats(change):
    def first_batch(value):
        batches = kit.build(None, {f"tuning.random_{change}": value})[1]
        return next(batches.epoch(0)).inputs.tensors["pooled"]

    assert torch.equal(first_batch(1), first_batch(1))
    assert not torch.allclose(first_batch(1), first_batch(0), atol=1e-3)


def test_a_crops_area_without_the_crop_is_refused():
    assert "random_crop=true" in kit.refused("run", "--dry-run", "--set", "tuning.crop_area=0.5")
