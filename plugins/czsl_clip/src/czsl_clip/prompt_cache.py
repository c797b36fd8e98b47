"""Fixed prompts' embeddings in the cache: SigLIP takes a CPU minutes to encode a vocabulary."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from czsl_clip.prefix_tree import Ids
from czsl_core import UserError, utils

WORTH_SECONDS = 2.0


def through_cache(vectors: Tensor, prompts: Ids, encode: Callable[[Tensor, Ids], Tensor]) -> Tensor:
    """Return `encode(vectors, prompts)` [N, W]. It is kept on disk if it took long."""
    device = vectors.device.type
    precision = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else "fp32"
    key = hashlib.sha256(f"{precision} {device} {prompts.shape}".encode())
    key.update(prompts.tobytes() + vectors.float().cpu().numpy().tobytes())
    folder = utils.cache_folder() / "features" / key.hexdigest()[:24]
    path = folder / "prompts" / "embeddings.safetensors"
    with suppress(OSError, SafetensorError, KeyError):
        stored = load(path.read_bytes())
        # One prompt is encoded again, which shows a change in the tower or the libraries.
        kept, probe = stored["rows"].to(vectors.device), encode(vectors, prompts[-1:])[0]
        intact = stored["rows"].double().sum().isclose(stored["sum"], 1e-9)
        if (
            intact
            and (kept[-1] - probe).norm() <= (1e-3 if precision == "fp32" else 3e-2) * probe.norm()
        ):
            return kept
    started, rows = time.monotonic(), encode(vectors, prompts)
    if time.monotonic() - started >= WORTH_SECONDS:
        with suppress(UserError):  # A cache that cannot be written costs only time.
            utils.write_bytes(path, save({"rows": rows.cpu(), "sum": rows.cpu().double().sum()}))
            utils.write_text(folder / "about.json", '{"backbone": "prompts"}')
    return rows
