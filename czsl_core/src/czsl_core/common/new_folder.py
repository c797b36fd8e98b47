"""Atomic creation of a folder, which appears complete or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from czsl_core.common.errors import UserError
from czsl_core.common.files import real_path
from czsl_core.common.partials import partial_in, remove_abandoned


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder to fill, which is renamed to `folder` unless an error is raised."""
    folder = real_path(folder)
    remove_abandoned(folder.parent)
    partial = partial_in(folder.parent)
    try:
        is_empty = folder.is_dir() and not any(folder.iterdir())
        if folder.exists() and not is_empty:
            raise UserError(
                f"{folder} already exists, and is not overwritten. Choose another name."
            )
        partial.mkdir(parents=True)
        yield partial
        if folder.exists():
            folder.rmdir()
        partial.rename(folder)
    except OSError as error:
        raise UserError(f"Cannot write {folder}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
