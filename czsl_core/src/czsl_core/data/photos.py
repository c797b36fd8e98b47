"""Finding, opening and identifying photos."""

import hashlib
import os
import stat
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from czsl_core.errors import UserError, first_line
from czsl_core.files import real_path

MAX_PIXELS = 120_000_000

# HEIC needs a Pillow plugin. It is listed so that such photos are reported, not passed over.
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif"}
    | {".tif", ".tiff", ".ppm", ".pgm", ".jp2", ".heic", ".heif"}
)
_JUNK = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})


def is_junk(name: str) -> bool:
    """Return whether the file or folder `name` is hidden, or is left by an operating system."""
    return name.startswith((".", "~$")) or name.lower() in _JUNK


def find_photos(paths: Iterable[Path | str]) -> list[Path]:
    """Expand `paths`: keep files, even missing ones, and list each folder's photos, sorted."""
    found: list[Path] = []
    for path in map(Path, paths):
        found += _photos_under(path, frozenset()) if path.is_dir() else [path]
    return found


def _photos_under(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    real = real_path(folder)
    if real in above:  # A link to a folder that is being searched.
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise UserError(f"Cannot list the folder {folder}: {error.strerror}.") from error
    for entry in entries:
        path = folder / entry.name
        if is_junk(entry.name):
            continue
        if path.is_dir():  # Unlike the entry's, this is false for a link to itself.
            yield from _photos_under(path, above | {real})
        elif path.suffix.lower() in SUFFIXES:
            yield path


class BadPhoto(UserError):
    """The error for a photo that cannot be read, with its `path` and the `reason`."""

    def __init__(self, path: Path | str, reason: str) -> None:
        super().__init__(path, reason)  # Both, so that it survives the trip from a worker process.
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"Cannot read the photo {self.path}: {self.reason}."


MISSING = "there is no such file"
_SHELL_PIPES = ("/dev/stdin", "/dev/fd/", "/proc/self/fd/")
_TOO_LARGE = f"it has more than {MAX_PIXELS:,} pixels, which is the limit"


@contextmanager
def _reading(path: Path | str) -> Iterator[None]:
    try:
        # Opening a named pipe waits for a writer. The shell's own pipes have one.
        if not (stat.S_ISREG(Path(path).stat().st_mode) or str(path).startswith(_SHELL_PIPES)):
            raise BadPhoto(path, "it is not a file")
        yield
    except (BadPhoto, MemoryError):
        raise
    except (FileNotFoundError, NotADirectoryError) as error:
        raise BadPhoto(path, MISSING) from error
    except UnidentifiedImageError as error:
        if Path(path).suffix.lower() in (".heic", ".heif"):
            raise BadPhoto(path, "HEIC is not read, so export it as JPEG") from error
        raise BadPhoto(path, "it is not an image in a format that Pillow reads") from error
    except Image.DecompressionBombError as error:
        raise BadPhoto(path, _TOO_LARGE) from error
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files.
        reason = getattr(error, "strerror", None) or first_line(error)
        raise BadPhoto(path, reason.rstrip(".")) from error


def open_photo(path: Path | str, *, draft: bool = False) -> Image.Image:
    """Open a photo upright and in RGB. With `draft`, decode a JPEG quickly at a small size."""
    with _reading(path), warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # About odd EXIF tags.
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise BadPhoto(path, _TOO_LARGE)
            if draft:
                image.draft(None, (1, 1))
            return as_rgb(image)


def as_rgb(image: Image.Image) -> Image.Image:
    """Return an RGB copy as a viewer shows it: EXIF-rotated, 8-bit, and white where transparent."""
    if image.width * image.height > MAX_PIXELS:
        raise BadPhoto(f"of {image.width} × {image.height}", _TOO_LARGE)
    image = _upright(image)
    if image.mode.startswith(("I", "F")):
        image = _eight_bit(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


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


def _eight_bit(image: Image.Image) -> Image.Image:
    """Rescale to 8 bits. Pillow's own conversion clips at 255, turning a 16-bit photo white."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    # Modes I and F have no fixed range: take the smallest usual one that holds the values.
    usual = {"F": (1, 255), "I": (255,)}.get(image.mode, ())
    white = next((top for top in usual if values.max(initial=0) <= top), 65535)
    return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))


def digest_of(path: Path | str) -> str:
    """Return 32 hexadecimal digits that identify the content of the file at `path`."""
    with _reading(path), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
