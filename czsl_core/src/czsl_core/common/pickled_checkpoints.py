"""Letting `torch.load(weights_only=True)` read what training loops save beside their tensors."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from czsl_core.common.errors import UserError, listed

_PLAIN_DATA = ("numpy.", "argparse.", "pathlib.", "datetime.", "types.SimpleNamespace")
"""Prefixes of the classes that are skipped. None of them is imported or called."""


class _Skipped:
    """Stands in for any object of `_PLAIN_DATA` while a checkpoint is unpickled."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


@contextmanager
def plain_data_skipped(file: Path) -> Iterator[None]:
    """Let `torch.load(file, weights_only=True)` skip NumPy values, paths and similar plain data.

    Raises:
        UserError: The file holds other Python objects, which could run code as they load.
    """
    from torch import serialization

    classes = []
    if zipfile.is_zipfile(file):  # torch cannot list the classes in its older format.
        classes = serialization.get_unsafe_globals_in_checkpoint(file)
    others = sorted(name for name in classes if not name.startswith(_PLAIN_DATA))
    if others:
        raise UserError(
            f"{file} holds Python objects that could run code as they load: {listed(others)}. "
            "If you trust it, load it yourself and save only the model's state dict."
        )
    with serialization.safe_globals([(_Skipped, name) for name in classes]):
        yield
