"""OpenAI's own checkpoints, such as ViT-L-14.pt. They are TorchScript, which can hold any code."""

import hashlib
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch

from czsl_core import UserError

PUBLISHED = {
    "40d365715913c9da98579312b702a82c18be219cc2a73407c4526f58eba950af": "ViT-B-32",
    "5806e77cd80f8b59890b7e101eabd078d9fb84e6937f9e85e4ecb61988df416f": "ViT-B-16",
    "b8cca3fd41ae0c99ba7e8951adf17d267cdb84cd88be6f7c2e0eca1737a03836": "ViT-L-14",
    "3035c92b350959924f9f00213499208652fc7ea050643e8b385c2dac08641f02": "ViT-L-14-336",
}
"""Architectures by the SHA-256 of their file, as open_clip 2.32 lists them. 4.3 lists none."""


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


def state_dict_of(file: Path) -> dict[str, Any]:
    """Return the weights of one of OpenAI's files, under open_clip's names."""
    architecture_of(file)
    # torch deprecates its only reader of this format, and the user can do nothing about that.
    with warnings.catch_warnings(action="ignore"):
        state = torch.jit.load(file, map_location="cpu").state_dict()
    sizes = ("input_resolution", "context_length", "vocab_size")
    return {key: tensor for key, tensor in state.items() if key not in sizes}
