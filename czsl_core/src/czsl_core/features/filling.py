"""Filling the feature cache, or falling back to the photo files."""

import hashlib
import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
from filelock import Timeout
from rich.filesize import decimal
from torch import Tensor

from czsl_core.data.dataset import Dataset
from czsl_core.features.identity import cache_identity, probe_pixels
from czsl_core.features.prefetch import prefetch
from czsl_core.features.sources import CachedSource, FeatureSource, PhotoSource, frozen_activations
from czsl_core.features.store import FeatureStore, store_folder
from czsl_core.files import write_json
from czsl_core.locks import locked
from czsl_core.model.extractor import FeatureExtractor
from czsl_core.parts.records import PIXELS
from czsl_core.progress import progress_bar
from czsl_core.runtime import Runtime

logger = logging.getLogger(__name__)

_SHARD_PHOTOS, _SHARD_BYTES = 2048, 2**27
_SPARE_BYTES = 2**29
"""The disk space that is left free for the run's own files."""


def feature_source(
    dataset: Dataset,
    ids: Tensor,
    extractor: FeatureExtractor,
    depth: int,
    runtime: Runtime,
    name: str,
) -> FeatureSource:
    """Return a source of the photos' activations at a frozen `depth`, cached where possible.

    The cache is used if it is on and the photos `ids` fit on the disk. `name` is the backbone's.
    """
    files = PhotoSource(dataset, extractor, depth, runtime)
    if depth == PIXELS or not runtime.settings.cache:
        return files
    precision, (height, width) = runtime.settings.precision, extractor.backbone.preprocessing.shape
    folder = store_folder(cache_identity(extractor, runtime))
    probe = frozen_activations(
        extractor, probe_pixels(extractor.backbone.preprocessing), depth, runtime
    )
    # TF32 and 16-bit kernels differ from card to card.
    tolerance = 1e-3 if precision == "fp32" and runtime.device.type != "cuda" else 3e-2
    stores = {
        key: FeatureStore(folder / (f"state{depth}" if key == "state" else key), each[0], tolerance)
        for key, each in probe.tensors.items()
    }
    digests, needed = {dataset.digests[index] for index in ids.tolist()}, 0
    for store in stores.values():
        store.find(digests)
        needed += store.row_bytes * sum(digest not in store for digest in digests)
    obstacle = _cache_obstacle(folder, needed) if needed else None
    if obstacles := [each for each in runtime.gather([obstacle]) if each]:
        logger.warning(
            f"Going without the cache: {obstacles[0]}. CZSL_CACHE can name another folder."
        )
        return files
    if needed:
        size = width if width == height else f"{width}x{height}"
        about = {"backbone": name, "image_size": size, "precision": precision}
        write_json(folder / "about.json", {**about, "device": runtime.device.type})
    if runtime.processes > 1:
        _fill(files, stores, ids[runtime.rank :: runtime.processes])
        runtime.wait()
    if needed:  # With many processes, this is what other machines' disks hold and ours does not.
        with _fill_lock(folder, digests):
            _fill(files, stores, ids)
    cached = CachedSource(files, stores)
    total = len(ids) * _row_bytes(stores)
    if runtime.device.type == "cuda" and total < torch.cuda.mem_get_info(runtime.device)[0] / 4:
        cached.hold(ids)
    return cached


def _row_bytes(stores: Mapping[str, FeatureStore]) -> int:
    return sum(store.row_bytes for store in stores.values())


def _cache_obstacle(folder: Path, needed: int) -> str | None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "used").touch()
        free = shutil.disk_usage(folder).free
    except OSError as error:
        return f"cannot write {folder} ({error.strerror})"
    if needed > free - _SPARE_BYTES:
        return f"it would take {decimal(needed)}, and {decimal(free)} is free"
    return None


@contextmanager
def _fill_lock(folder: Path, digests: set[str]) -> Iterator[None]:
    """Wait for any other run that is caching the same photos. This only avoids duplicate work."""
    path = folder / f"{hashlib.sha256(''.join(sorted(digests)).encode()).hexdigest()[:16]}.lock"
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(path, wait=False))
        except Timeout:
            logger.info(
                "Waiting for another run that is passing the same photos through the backbone."
            )
            stack.enter_context(locked(path, wait=True))
        yield


def _fill(files: PhotoSource, stores: Mapping[str, FeatureStore], ids: Tensor) -> None:
    digests = files.dataset.digests
    for store in stores.values():
        store.find(digests[index] for index in ids.tolist())
    missing = {
        digests[i]: i for i in ids.tolist() if any(digests[i] not in s for s in stores.values())
    }
    if not missing:
        return
    logger.info(f"Passing {len(missing):,} photos through the backbone, once.")
    # Every batch is padded to one size, since the size picks the kernel, and so the rounding.
    size = 16 if files.runtime.device.type == "cpu" else 128
    batches = torch.tensor(list(missing.values())).split(size)
    per_shard = min(_SHARD_PHOTOS, _SHARD_BYTES // _row_bytes(stores))
    keys: list[str] = []
    done: list[dict[str, Tensor]] = []
    with progress_bar("Features", len(missing)) as advance:
        for batch, raw in zip(batches, prefetch(files.read, batches, files.workers), strict=True):
            if len(batch) < size:
                raw = {"pixels": raw["pixels"][torch.arange(size) % len(batch)]}
            tensors = files.ready(raw).tensors
            done.append({key: each[: len(batch)].half().cpu() for key, each in tensors.items()})
            keys += [digests[index] for index in batch.tolist()]
            if len(keys) >= per_shard or batch is batches[-1]:
                for name, store in stores.items():
                    if new := [row for row, key in enumerate(keys) if key not in store]:
                        values = torch.cat([each[name] for each in done])
                        store.add([keys[row] for row in new], values[new])
                keys, done = [], []
            advance(len(batch))
