"""A photo as a viewer shows it, and as a backbone takes it.

This file imports only numpy and Pillow, since `czsl export` copies it into the program it writes.
"""

import io
from contextlib import suppress
from functools import cache, lru_cache

from PIL import ExifTags, Image, ImageCms, PngImagePlugin

MAX_PIXELS = 120_000_000
_NOT_PHOTOS = ("BUFR", "EPS", "GRIB", "HDF5", "ICO", "MPEG", "WMF")
_LARGEST_TEXT = 2**26
"""The most bytes of one PNG text chunk. Pillow's own 1 MB is less than Photoshop writes."""
_LONGEST = 16
"""The largest aspect ratio. A thinner photo is cropped first, or resizing could take gigabytes."""
_SRGB = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
_WIDE_PRIMARIES = {
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),
}
"""The chromaticities of BT.2020 and Display P3, by their number in ITU-T H.273."""


@cache
def photo_formats() -> list[str]:
    """Return the names of the formats that are read, after teaching Pillow HEIC and large PNGs."""
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _LARGEST_TEXT)
    Image.init()
    return [name for name in Image.ID if name not in _NOT_PHOTOS]


def fitted(
    photo: Image.Image, size: tuple[int, int], resize: str, crop_fraction: float, interpolation: str
) -> Image.Image:
    """Resize and crop a photo to `size`, rounding as torchvision does.

    The pretrained weights were evaluated with that rounding.

    Args:
        photo: An RGB photo.
        size: The width and height of the result.
        resize: "crop" keeps the photo's aspect ratio. Anything else stretches it.
        crop_fraction: The share of each side of the resized photo that the centre crop keeps.
        interpolation: The name of one of Pillow's filters, such as "bicubic".
    """
    width, height = (int(side / crop_fraction + 1e-6) for side in size)
    if resize == "crop":
        longest = _LONGEST * min(photo.size)
        photo = _centre_crop(photo, min(photo.width, longest), min(photo.height, longest))
        if width * photo.height >= height * photo.width:
            height = int(width * photo.height / photo.width)
        else:
            width = int(height * photo.width / photo.height)
    resized = photo.resize((width, height), Image.Resampling[interpolation.upper()])
    return _centre_crop(resized, *size)


def _centre_crop(photo: Image.Image, width: int, height: int) -> Image.Image:
    if photo.size == (width, height):
        return photo
    left = round((photo.width - width) / 2)
    top = round((photo.height - height) / 2)
    return photo.crop((left, top, left + width, top + height))


def rendered(image: Image.Image, true_colour: bool) -> Image.Image:
    """Return an upright copy in 8-bit sRGB, white where it was transparent.

    Without `true_colour`, profiles and 12-bit ranges are ignored.
    """
    upright = _upright(image)
    if upright.mode.startswith(("I", "F")):
        upright = _eight_bit(upright, twelve_bit=true_colour and image.format == "TIFF")
    alpha = None
    if upright.has_transparency_data:
        upright = upright.convert("RGBA")
        alpha = upright.getchannel("A")
    if true_colour:
        upright = _in_srgb(upright, image)
    if alpha is not None:
        upright.putalpha(alpha)
        upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    upright.info = {}
    return upright if upright.mode == "RGB" else upright.convert("RGB")


def _in_srgb(pixels: Image.Image, original: Image.Image) -> Image.Image:
    """Convert `pixels` from the colour space that their `original` names, if it names one."""
    profile = original.info.get("icc_profile")
    if profile:
        mode = {"L": "L", "LA": "L", "CMYK": "CMYK"}.get(original.mode, "RGB")
        transform = _to_srgb(profile, mode)
        return transform.apply(pixels.convert(mode)) if transform else pixels
    nclx = original.info.get("nclx_profile")
    return _from_primaries(pixels, nclx.get("color_primaries")) if nclx else pixels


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


def _from_primaries(image: Image.Image, code: int | None) -> Image.Image:
    """Convert a HEIC photo that has wide primaries and no profile, taking its curve for sRGB's."""
    import numpy as np  # Here, since `czsl --help` imports this module.

    if code not in _WIDE_PRIMARIES:
        return image

    def to_xyz(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
        xyz = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*primaries, (0.3127, 0.3290))]).T
        return xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3])

    matrix = np.linalg.solve(to_xyz(_SRGB), to_xyz(_WIDE_PRIMARIES[code])).astype(np.float32)
    levels = np.arange(256, dtype=np.float32) / 255
    light = np.arange(4096) / 4095
    decoding = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    encoding = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    linear = decoding[np.asarray(image.convert("RGB"))] @ (4095 * matrix.T)
    steps = linear.round(out=linear).clip(0, 4095, out=linear).astype(np.uint16)
    return Image.fromarray((255 * encoding).round().astype(np.uint8)[steps])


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
    import numpy as np  # Here, since `czsl --help` imports this module.

    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    # Modes I and F have no fixed range: take the smallest usual one that holds the values.
    usual = {"F": (1, 255), "I": (255,)}.get(image.mode, ())
    if twelve_bit:  # Cameras store 12 bits in 16, and few say so.
        usual += (4095,)
    white = next((top for top in usual if values.max(initial=0) <= top), 65535)
    return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
