"""Opening and identifying photos."""

import hashlib
import inspect
import io
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from czsl_core.common.errors import UserError, first_line
from czsl_core.data import rendering
from czsl_core.data.rendering import MAX_PIXELS, photo_formats, rendered


class BadPhoto(UserError):
    """The error for a photo that cannot be read, with its `path` and the `reason`."""

    MISSING = "there is no such file"

    def __init__(self, path: Path | str, reason: str) -> None:
        super().__init__(path, reason)  # Both, so that it survives the trip from a worker process.
        self.path = path
        """The photo's file."""
        self.reason = reason
        """Why it cannot be read, such as "there is no such file"."""

    def __str__(self) -> str:
        return f"Cannot read the photo {self.path}: {self.reason}."


_SHELL_PIPES = ("/dev/stdin", "/dev/fd/", "/proc/self/fd/")
_TOO_LARGE = f"it has more than {MAX_PIXELS:,} pixels, which is the limit"


@contextmanager
def _reading(source: Path | str | bytes) -> Iterator[None]:
    path = f"of {len(source):,} bytes" if isinstance(source, bytes) else source
    try:
        # Opening a named pipe waits for a writer. The shell's own pipes have one.
        is_stream = isinstance(source, bytes) or str(path).startswith(_SHELL_PIPES)
        if not (is_stream or stat.S_ISREG(Path(path).stat().st_mode)):
            raise BadPhoto(path, "it is not a file")
        yield
    except (BadPhoto, MemoryError):
        raise
    except (FileNotFoundError, NotADirectoryError) as error:
        raise BadPhoto(path, BadPhoto.MISSING) from error
    except UnidentifiedImageError as error:
        if str(path).lower().endswith((".heic", ".heif")) and "HEIF" not in photo_formats():
            raise BadPhoto(path, "HEIC needs a decoder: pip install pillow-heif") from error
        raise BadPhoto(path, "it is not an image in a format that Pillow reads") from error
    except Image.DecompressionBombError as error:
        raise BadPhoto(path, _TOO_LARGE) from error
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files.
        reason = getattr(error, "strerror", None) or first_line(error)
        raise BadPhoto(path, reason.rstrip(".")) from error


def open_photo(
    source: Path | str | bytes, *, draft: bool = False, true_colour: bool = True
) -> Image.Image:
    """Open a file or its bytes, upright and in sRGB. With `draft`, a JPEG is decoded small."""
    with without_pillows_warnings():
        return decode_photo(source, draft, true_colour)


@contextmanager
def without_pillows_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # About odd EXIF tags.
        yield


def decode_photo(source: Path | str | bytes, draft: bool, true_colour: bool) -> Image.Image:
    """Do `open_photo`'s work without touching the warning filters, which all threads share."""
    photo_formats()
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    with _reading(source), Image.open(file) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if draft:
            image.draft(None, (96, 96))
        return as_rgb(image, true_colour)


def as_rgb(image: Image.Image, true_colour: bool = True) -> Image.Image:
    """Return an RGB copy as a viewer shows it. Without `true_colour`, any profile is ignored."""
    if image.width * image.height > MAX_PIXELS:
        raise BadPhoto(f"of {image.width} × {image.height}", _TOO_LARGE)
    return rendered(image, true_colour)


def digest_of(path: Path | str) -> str:
    """Return 32 hexadecimal digits that identify the content of the file at `path`."""
    with _reading(path), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def photo_source() -> str:
    """Return Python code that decodes and resizes photos as czsl does, with numpy and Pillow only.

    It defines `photo_formats`, `rendered`, `fitted` and `MAX_PIXELS`.
    """
    return inspect.getsource(rendering)
