"""Atomic file writes, and reading text."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from czsl_core.common.errors import UserError
from czsl_core.common.partials import partial_in, remove_abandoned

_remove_abandoned_once = lru_cache(maxsize=1024)(remove_abandoned)
"""Listing a folder for each of its files would take quadratic time."""


def cache_folder() -> Path:
    """Return the folder for features and the demo set: `$CZSL_CACHE`, or the user's cache."""
    return Path(os.environ.get("CZSL_CACHE") or user_cache_path("czsl")).expanduser().absolute()


def real_path(path: Path) -> Path:
    """Return the absolute path with links resolved. Unlike `resolve`, it allows a loop of links."""
    return Path(os.path.realpath(path))


def refuse_undecodable(what: str, text: str) -> None:
    """Raise `UserError` for a name that is not UTF-8, since TOML and safetensors cannot hold it.

    Args:
        what: The start of the message, such as "The folder".
        text: The name.
    """
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UserError(f"{what} {text!r} has a name that is not UTF-8. Rename it.") from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` once it is complete and on disk."""
    _remove_abandoned_once(path.parent)
    partial = partial_in(path.parent)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror or error}. What was saved before is intact."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically, making its folder if necessary."""
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write text atomically, as UTF-8."""
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    """Write a value atomically as JSON. NaN and infinity are refused."""
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read a file in UTF-8, UTF-16 or `encoding`, and turn every line end into a newline."""
    try:
        content = path.read_bytes()
        text = content.decode(encoding or json.detect_encoding(content))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except LookupError as error:
        raise UserError(f"Unknown encoding '{encoding}'. Try cp1252 or utf-8.") from error
    except UnicodeDecodeError as error:
        line = len((content[: error.start] + b".").splitlines())
        raise UserError(
            f"{path}, line {line}: this is not {error.encoding.upper()} text. Save the file as "
            "UTF-8, or name a table's encoding: --encoding cp1252 for Excel in Western languages."
        ) from error
    return re.sub(r"\r+\n?", "\n", text.lstrip("\ufeff").rstrip("\x1a"))
