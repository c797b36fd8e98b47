"""Random changes to training photos, and the cache of resized ones."""

import shutil
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
import tomli_w
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as theirs

import czsl_core
import kit
from czsl_core.data.dataset import Dataset
from czsl_core.testing.devices import PRETEND, PretendDevice
from czsl_data.augmentation import Augmentation, warp

PAPERS = {"random_flip": True, "random_perspective": 0.5, "random_rotation": 5}
AS_SETTINGS = {f"tuning.{key}": value for key, value in PAPERS.items()}


def noise(width=136, height=102):
    return Image.fromarray(
        np.random.default_rng(0).integers(256, size=(height, width, 3), dtype="B")
    )


def by_torchvision(photo, random, rotation):
    """The authors' three transforms, with our random numbers."""
    photo = theirs.hflip(photo) if random.random() < 0.5 else photo
    if random.random() < 0.5:
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * photo.size
        moved = np.abs(corners - random.uniform(0, 0.25, (4, 2)) * photo.size)
        photo = theirs.perspective(photo, corners.tolist(), moved.tolist())
    return np.array(theirs.rotate(photo, random.uniform(-5, 5), rotation), float)


def tuning(**values):
    return czsl_core.resolve(overrides={f"tuning.{k}": v for k, v in values.items()}).config.tuning


def test_a_batch_is_changed_as_torchvision_changes_each_resized_photo():
    pixels = torch.from_numpy(np.array(noise())).expand(20, -1, -1, -1)
    changes = Augmentation(tuning(**PAPERS), 3).draw(list(range(20)), 7, (102, 136))
    assert 5 <= changes[:, -1].sum() <= 15 and 5 <= (changes[:, -2].abs() > 1e-9).sum() <= 15
    for index, found in enumerate(warp(pixels, changes).numpy()):
        random = np.random.default_rng([3, 7, index, 1])
        expected = by_torchvision(noise(), random, Image.Resampling.NEAREST)
        assert (np.abs(found - expected) <= 1).mean() > 0.995  # Pillow rounds down.


def test_a_device_changes_a_whole_batch_as_the_cpu_changes_each_photo():
    pixels = torch.randint(256, (9, 20, 31, 3), dtype=torch.uint8)
    changes = Augmentation(tuning(**PAPERS), 0).draw(list(range(9)), 0, (20, 31))
    with PretendDevice():
        found = warp(pixels.to(PRETEND), changes.to(PRETEND)).cpu()
    assert found.equal(warp(pixels, changes))


def test_a_flip_or_a_rotation_makes_no_new_pixel_values():
    pixels = 255 * torch.randint(2, (8, 224, 224, 3), dtype=torch.uint8)
    augmentation = Augmentation(tuning(random_flip=True, random_rotation=5), 0)
    changed = warp(pixels, augmentation.draw(list(range(8)), 0, (224, 224)))
    assert changed.unique().tolist() == [0, 255] and not changed.equal(pixels)


@pytest.mark.parametrize("augmented", [True, False])
def test_a_recipe_of_format_2_is_told_that_photos_are_now_resized_first(augmented, tmp_path):
    stored = tomllib.loads(czsl_core.resolve(overrides=AS_SETTINGS if augmented else {}).to_toml())
    del stored["optional"]
    stored["data"]["version"] = 2
    (tmp_path / "recipe.toml").write_text(tomli_w.dumps(stored))
    said = kit.czsl("run", "--recipe", tmp_path, "--dry-run").stderr
    assert ("tuning.resize_first" in said) == augmented


def test_a_photos_draw_depends_on_the_seed_and_the_epoch_and_not_on_its_batch():
    def draw(seed, epoch, photos):
        return Augmentation(tuning(**PAPERS), seed).draw(photos, epoch, (32, 32))[-1]

    assert draw(0, 1, [5]).equal(draw(0, 1, [9, 2, 5]))
    assert not any(draw(0, 1, [5]).equal(draw(*each)) for each in [(1, 1, [5]), (0, 2, [5])])


def test_crops_keep_the_share_of_the_area_that_is_set():
    augmentation = Augmentation(tuning(random_crop=True, crop_area=0.08), 0)
    sizes = np.array([augmentation.on_original(noise(), 0, index).size for index in range(300)])
    areas, aspects = sizes.prod(1) / (136 * 102), sizes[:, 0] / sizes[:, 1]
    assert 0.08 <= areas.min() < 0.12 and areas.max() > 0.85
    assert 0.72 < aspects.min() < 0.8 and 1.25 < aspects.max() < 1.38


@pytest.mark.parametrize("settings", [AS_SETTINGS, {"tuning.mode": "full"}])
def test_resized_photos_are_decoded_once_and_equal_uncached_ones(settings, tmp_path, monkeypatch):
    def epoch(batches):
        return [each.inputs.tensors for each in batches.epoch(1)]

    table = kit.table()
    monkeypatch.setattr(kit, "table", lambda: table)
    monkeypatch.setenv("CZSL_CACHE", str(tmp_path / "cache"))
    expected = epoch(kit.build(None, settings | {"runtime.cache": False})[1])
    kit.build(None, settings)
    with monkeypatch.context() as patch:
        patch.delattr(Dataset, "open_photo")
        batches = kit.build(None, settings)[1]
        torch.testing.assert_close(epoch(batches), expected, atol=0, rtol=0)
    assert "resized photos" in str(kit.czsl_json("cache"))
    kit.czsl("cache", "clear")
    torch.testing.assert_close(epoch(batches), expected, atol=0, rtol=0)

    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    torch.testing.assert_close(epoch(kit.build(None, settings)[1]), expected, atol=0, rtol=0)
    assert not list(tmp_path.glob("cache/features/*/pixels/*"))


def test_an_engine_gets_the_changed_photos(monkeypatch):
    class Plain(czsl_core.Engine):
        def compile(self, network, pixels, precision):
            return network

    def first_batch(engine):
        monkeypatch.setattr("czsl_core.features.sources.choose_engine", lambda *_: engine)
        batches = kit.build(None, AS_SETTINGS)[1]
        return next(batches.epoch(0)).inputs.tensors["pooled"]

    torch.testing.assert_close(first_batch(Plain()), first_batch(None), atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("change", ["flip", "crop", "perspective", "rotation"])
def test_each_change_reaches_training_and_repeats(change):
    def first_batch(value):
        batches = kit.build(None, {f"tuning.random_{change}": value})[1]
        return next(batches.epoch(0)).inputs.tensors["pooled"]

    value = 5 if change == "rotation" else 1
    assert torch.equal(first_batch(value), first_batch(value))
    assert not torch.allclose(first_batch(value), first_batch(0), atol=1e-3)


def test_a_crops_area_without_the_crop_is_refused():
    assert "random_crop=true" in kit.refused("run", "--dry-run", "--set", "tuning.crop_area=0.5")
