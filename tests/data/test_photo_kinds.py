"""Photos as cameras and programs save them."""

import io
import struct

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms, PngImagePlugin

import czsl_core
import czsl_core as czsl
import kit
from czsl_core.data.photos import open_photo
from czsl_core.data.rendering import photo_formats
from czsl_core.runs.folder import RunWriter
from czsl_data.finding import find_photos

GREEN = (30, 160, 50)


def linear_profile():
    """sRGB's profile with a gamma of 1, in which the same colour has other numbers."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    curve = profile.index(b"para")
    profile[curve + 8 : curve + 16] = struct.pack(">HHi", 0, 0, 1 << 16)
    return bytes(profile)


def in_linear_light(colour):
    return tuple(round(255 * ((each / 255 + 0.055) / 1.055) ** 2.4) for each in colour)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.webp", "a.heic"])
def test_a_colour_profile_is_converted_to_srgb(name, tmp_path):
    photo_formats()
    stored = Image.new("RGB", (32, 32), in_linear_light(GREEN))
    stored.save(tmp_path / name, icc_profile=linear_profile(), quality=100)
    assert open_photo(tmp_path / name).getpixel((9, 9)) == pytest.approx(GREEN, abs=9)
    as_stored = open_photo(tmp_path / name, true_colour=False).getpixel((9, 9))
    assert as_stored == pytest.approx(in_linear_light(GREEN), abs=3)


def test_a_profile_leaves_transparency_white_and_a_broken_one_is_ignored(tmp_path):
    Image.new("RGBA", (4, 4), (9, 9, 9, 0)).save(tmp_path / "a.png", icc_profile=linear_profile())
    Image.new("RGB", (4, 4), GREEN).save(tmp_path / "b.png", icc_profile=b"no profile")
    assert open_photo(tmp_path / "a.png").getpixel((0, 0)) == (255, 255, 255)
    assert open_photo(tmp_path / "b.png").getpixel((0, 0)) == GREEN


def test_large_metadata_and_twelve_bits(tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "x" * 3_000_000, zip=True)
    Image.new("RGB", (4, 4), GREEN).save(tmp_path / "a.png", pnginfo=text)
    assert open_photo(tmp_path / "a.png").getpixel((0, 0)) == GREEN
    Image.fromarray(np.array([[0, 2048, 4095]], np.uint16)).save(tmp_path / "a.tif")
    assert np.array(open_photo(tmp_path / "a.tif"))[0, :, 0].tolist() == [0, 128, 255]


def test_a_photo_is_found_by_its_content_whatever_its_suffix(tmp_path):
    for name, kind in {"download": "JPEG", "a.jpg_large": "PNG", "a.tga": "TGA"}.items():
        Image.new("RGB", (4, 4)).save(tmp_path / name, kind)
    for name in ("notes.txt", "BMW.csv", "a.pdf", "a.eps"):
        (tmp_path / name).write_text(name * 50)
    assert [path.name for path in find_photos([tmp_path])] == ["a.jpg_large", "a.tga", "download"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return kit.train(tmp_path_factory.mktemp("run"), epochs=1)


def test_predict_takes_a_photo_in_any_form(run):
    path = kit.table().parent / "images/0000.png"
    array = np.array(Image.open(path))
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    forms = [path, path.read_bytes(), Image.open(path), array, array / 255, tensor, tensor / 255]
    expected = run.predict(path)[0].predictions
    assert all(run.predict(form)[0].predictions == expected for form in forms)
    batch = run.predict([torch.stack([tensor, tensor]), array[..., 0], b"no photo"])
    assert [bool(answer.error) for answer in batch] == [False, False, False, True]
    for wrong, message in (
        (tensor / 100 - 1, "normalisation"),
        (array[None, None], "H, W"),
        (3, "int"),
    ):
        with pytest.raises(czsl.UserError, match=message):
            run.predict(wrong)


def test_a_run_of_format_1_ignores_profiles_as_it_was_trained_to(run, tmp_path):
    files = [io.BytesIO(), io.BytesIO()]
    for file, profile in zip(files, (None, linear_profile()), strict=True):
        Image.new("RGB", (32, 32), GREEN).save(file, "PNG", icc_profile=profile)
    folder = RunWriter(kit.train(tmp_path, epochs=1).path)
    folder._write_info(folder.info | {"rules": {"colour_profiles": False}})
    old = czsl_core.load_run(tmp_path, device="cpu")
    for model, same in ((old, True), (run, False)):
        first, second = (model.predict(file.getvalue())[0].predictions for file in files)
        assert (first == second) == same


def test_heic_that_declares_display_p3_without_a_profile_becomes_srgb(in_tmp_path):
    photo_formats()
    # sRGB's (255, 0, 0) and (30, 160, 50), as Display P3 spells them.
    for stored, shown in (((234, 51, 35), (255, 0, 0)), ((76, 158, 68), (30, 160, 50))):
        Image.new("RGB", (16, 16), stored).save(
            "p3.heic", quality=-1, chroma=444, color_primaries=12, transfer_characteristics=13
        )
        assert open_photo("p3.heic").getpixel((8, 8)) == pytest.approx(shown, abs=7)
