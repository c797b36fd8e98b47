"""A decoded photo as a viewer shows it: upright, in 8-bit sRGB, and white where transparent."""

import io
from contextlib import suppress
from functools import lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageCms


def rendered(image: Image.Image, true_colour: bool) -> Image.Image:
    """Return an RGB copy. Without `true_colour`, profiles and 12-bit ranges are ignored."""
    twelve_bit = true_colour and image.format == "TIFF"
    upright, profile = _upright(image), image.info.get("icc_profile") if true_colour else None
    if upright.mode.startswith(("I", "F")):
        upright = _eight_bit(upright, twelve_bit)
    alpha = None
    if upright.has_transparency_data:
        alpha = (upright := upright.convert("RGBA")).getchannel("A")
    mode = {"L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    if profile and (transform := _to_srgb(profile, mode)):
        upright = transform.apply(upright.convert(mode))
    if alpha is not None:
        upright.putalpha(alpha)
        upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    upright.info = {}
    return upright if upright.mode == "RGB" else upright.convert("RGB")


@lru_cache(32)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return None for sRGB itself, and for a damaged or unfitting profile, which viewers ignore."""
    try:
        own = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode == "RGB" and (own.profile.profile_description or "").startswith("sRGB IEC61966"):
            return None
        return ImageCms.buildTransform(
            own, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )  # Without its one-pixel cache, threads can share a transform.
    except (OSError, TypeError, ImageCms.PyCMSError):
        return None


_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def _upright(image: Image.Image) -> Image.Image:
    """Apply the EXIF orientation. Pillow's `exif_transpose` rewrites tags and fails on bad ones."""
    image.load()  # This turns a TIFF, and removes its tag.
    turn = None
    with suppress(Exception):  # Damaged metadata does not spoil the pixels.
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    upright = image.copy() if turn is None else image.transpose(turn)
    upright.info = {key: value for key, value in image.info.items() if key == "transparency"}
    return upright


def _eight_bit(image: Image.Image, twelve_bit: bool) -> Image.Image:
    """Rescale to 8 bits. Pillow's own conversion clips at 255, turning a 16-bit photo white."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    # Modes I and F have no fixed range: take the smallest usual one that holds the values.
    usual = {"F": (1, 255), "I": (255,)}.get(image.mode, ())
    # Cameras store 12 bits in 16, and few say so.
    usual += (4095,) * twelve_bit
    white = next((top for top in usual if values.max(initial=0) <= top), 65535)
    return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
