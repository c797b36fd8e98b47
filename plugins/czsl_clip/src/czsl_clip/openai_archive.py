"""OpenAI's own checkpoints, such as ViT-L-14.pt. They are TorchScript, which can hold any code."""

import hashlib
import io
import pickle
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from czsl_core import UserError

PUBLISHED = {
    "40d365715913c9da98579312b702a82c18be219cc2a73407c4526f58eba950af": "ViT-B-32",
    "5806e77cd80f8b59890b7e101eabd078d9fb84e6937f9e85e4ecb61988df416f": "ViT-B-16",
    "b8cca3fd41ae0c99ba7e8951adf17d267cdb84cd88be6f7c2e0eca1737a03836": "ViT-L-14",
    "3035c92b350959924f9f00213499208652fc7ea050643e8b385c2dac08641f02": "ViT-L-14-336",
}
"""Architectures by the SHA-256 of their file, as open_clip 2.32 lists them. 4.3 lists none."""
_STORAGES = {"HalfStorage": torch.half, "FloatStorage": torch.float, "LongStorage": torch.long}


def is_torchscript(file: Path) -> bool:
    """Return whether `file` is TorchScript, judged as torch does by the names in the archive.

    Nothing in it is loaded.
    """
    try:
        with zipfile.ZipFile(file) as archive:
            return any(name.endswith("/constants.pkl") for name in archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return False


def architecture_of(file: Path) -> str:
    """Return the architecture of one of OpenAI's files, and refuse any other."""
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    if digest not in PUBLISHED:
        raise UserError(
            f"{file} is a TorchScript archive, which can run code as it loads. czsl takes only "
            f"OpenAI's own ({', '.join(PUBLISHED.values())}), and this file's SHA-256, {digest}, "
            "is none of theirs. It is damaged, changed or another model. If you trust it, save "
            "its state dict as safetensors."
        )
    return PUBLISHED[digest]


def state_dict_of(file: Path) -> dict[str, Tensor]:
    """Return every tensor in one of OpenAI's files, under open_clip's names."""
    architecture_of(file)
    with zipfile.ZipFile(file) as archive:
        return dict(_tensors(_ArchiveReader(archive).load(), ""))


class _Module:
    """Takes the attributes of any scripted module."""


class _ArchiveReader(pickle.Unpickler):
    """Reads an archive's tree of modules, and none of its code. torch 2.16 has no `jit.load`."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        name = min((each for each in archive.namelist() if each.endswith("/data.pkl")), key=len)
        super().__init__(io.BytesIO(archive.read(name)))
        self.archive, self.storages = archive, name.removesuffix(".pkl")

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("__torch__"):
            return _Module
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        if name == "_rebuild_tensor_v2":
            return lambda values, offset, shape, steps, *_: values.as_strided(shape, steps, offset)
        return lambda *_: None  # Hooks, lists of sizes and the like.

    def persistent_load(self, storage: Any) -> Tensor:
        _, dtype, key, *_ = storage
        return torch.frombuffer(bytearray(self.archive.read(f"{self.storages}/{key}")), dtype=dtype)


def _tensors(module: _Module, prefix: str) -> Iterator[tuple[str, Tensor]]:
    for name, value in vars(module).items():
        if isinstance(value, Tensor):
            yield prefix + name, value
        elif isinstance(value, _Module):
            yield from _tensors(value, f"{prefix}{name}.")
