"""Filling the cache with features or resized photos, or falling back to the photo files."""

import hashlib
import logging
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import torch
from filelock import Timeout
from torch import Tensor

from czsl_core.common.locks import locked
from czsl_core.common.progress import progress_bar
from czsl_core.data.dataset import Dataset
from czsl_core.extensions.photo_transform import PhotoTransform
from czsl_core.features.cache import FeatureCache
from czsl_core.features.frozen import Raw
from czsl_core.features.prefetch import prefetch
from czsl_core.features.resuming import CachedStart, cached_starts
from czsl_core.features.sources import CachedSource, FeatureSource, PhotoSource
from czsl_core.model.extractor import FeatureExtractor
from czsl_core.model.frozen_linear import speed_up_frozen_layers
from czsl_core.parts.records import PIXELS
from czsl_core.runtime.runtime import Runtime

logger = logging.getLogger(__name__)


Adder = Callable[[PhotoSource, FeatureCache, Tensor], None]
"""Adds to the cache those of the given photos that it lacks."""


def feature_source(
    dataset: Dataset,
    ids: Tensor,
    extractor: FeatureExtractor,
    depth: int,
    runtime: Runtime,
    name: str,
    augment: PhotoTransform | None = None,
) -> FeatureSource:
    """Return a source of the photos' activations at a frozen `depth`, cached where possible.

    The cache is used if it is on and the photos fit on the disk. It holds their activations or,
    where those change from epoch to epoch, their resized pixels.

    Args:
        dataset: The photos.
        ids: [N] the rows of `dataset` that will be read.
        extractor: The backbone.
        depth: The depth up to which the backbone is frozen.
        runtime: The run's device and precision.
        name: The backbone's name, which `czsl cache` shows.
        augment: Random changes to the photos, if they are for training.
    """
    files = PhotoSource(dataset, extractor, depth, runtime, augment)
    if not runtime.settings.cache or (augment and augment.changes_originals):
        return files.started()
    if augment or depth == PIXELS:
        resized = FeatureCache.of_pixels(files.frozen)
        if _filled(files, resized, ids, _add_resized, "resized photos"):
            files.resized = resized.stores["pixels"]
        return files.started()
    features = cache_activations(files, ids, name)
    if features is None:
        return files.started()
    cached = CachedSource(files, features.stores)
    if runtime.device.type == "cuda":
        free_bytes, _ = torch.cuda.mem_get_info(runtime.device)
        if len(ids) * features.row_bytes < free_bytes / 4:
            cached.hold(ids)
    return cached


def cache_activations(files: PhotoSource, ids: Tensor, name: str) -> FeatureCache | None:
    """Return the cache with the activations of the photos `ids`, or None if it cannot take them."""
    cache = FeatureCache.of_activations(files.frozen)
    is_filled = _filled(files, cache, ids, _add_activations, name)
    speed_up_frozen_layers(files.extractor)  # The layers below the cache need no 16-bit copies now.
    return cache if is_filled else None


def _filled(files: PhotoSource, cache: FeatureCache, ids: Tensor, add: Adder, title: str) -> bool:
    """Add to the cache the photos `ids` that it lacks. Return False if it cannot take them."""
    runtime = files.runtime
    digests = {files.dataset.digests[index] for index in ids.tolist()}
    missing = cache.missing(digests)
    obstacle = cache.obstacle(missing) if missing else None
    obstacles = [each for each in runtime.gather([obstacle]) if each]
    if obstacles:
        cache.warn_unused(obstacles[0])
        return False
    if missing:
        cache.describe(title)
    if runtime.processes > 1:
        add(files, cache, ids[runtime.rank :: runtime.processes])
        runtime.wait()
    if missing:  # With several processes, this adds what went to other machines' disks.
        with _fill_lock(cache.folder, digests):
            add(files, cache, ids)
    return not any(runtime.gather([cache.has_failed]))


@contextmanager
def _fill_lock(folder: Path, digests: set[str]) -> Iterator[None]:
    """Wait for any other run that is caching the same photos. This only avoids duplicate work."""
    key = hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()[:16]
    path = folder / f"{key}.lock"
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(path, wait=False))
        except Timeout:
            logger.info(
                "Waiting for another run that is passing the same photos through the backbone."
            )
            stack.enter_context(locked(path, wait=True))
        yield


def _add_resized(files: PhotoSource, cache: FeatureCache, ids: Tensor) -> None:
    batches = _batches(files, _lacking(files, cache, ids))
    if batches:
        logger.info(f"Decoding and resizing {sum(map(len, batches)):,} photos, once.")
        resized = prefetch(files.pixels, batches, files.workers)
        _store(files, cache, batches, ({"pixels": each} for each in resized), "Photos")


def _add_activations(files: PhotoSource, cache: FeatureCache, ids: Tensor) -> None:
    lacking = _lacking(files, cache, ids)
    if not lacking:
        return
    for start in cached_starts(cache):
        with suppress(OSError):  # The cache has been cleared meanwhile.
            _add_from_state(files, cache, lacking, start)
        lacking = _lacking(files, cache, ids)
        if not lacking:
            return
    logger.info(f"Passing {len(lacking):,} photos through the backbone, to cache their features.")
    batches = _batches(files, lacking)

    def read(batch: Tensor) -> Raw:
        return files.frozen.begin(_padded(files, files.pixels(batch)))

    raws = prefetch(read, batches, files.started().workers)
    made = (files.ready(raw).apply(Tensor.half).tensors for raw in raws)
    _store(files, cache, batches, made, "Features")


def _add_from_state(
    files: PhotoSource, cache: FeatureCache, lacking: Mapping[str, int], start: CachedStart
) -> None:
    absent = start.cache.missing(lacking)
    held = {digest: index for digest, index in lacking.items() if digest not in absent}
    if not held:
        return
    logger.info(f"Reusing the cached state at depth {start.depth} for {len(held):,} photos.")
    batches = _batches(files, held)

    def read(batch: Tensor) -> Raw:
        rows = _padded(files, batch).tolist()
        return start.cache.read([files.dataset.digests[index] for index in rows])

    raws = prefetch(read, batches, files.workers)
    made = (start.finish(raw).apply(Tensor.half).tensors for raw in raws)
    _store(files, cache, batches, made, "Features")


def _store(
    files: PhotoSource,
    cache: FeatureCache,
    batches: Sequence[Tensor],
    made: Generator[Mapping[str, Tensor], None, None],
    title: str,
) -> None:
    """Add each batch's tensors from `made` to the cache, a shard at a time, without padding."""
    digests: list[str] = []
    shard: list[Raw] = []
    with closing(made), progress_bar(title, sum(map(len, batches))) as advance:
        for batch, tensors in zip(batches, made, strict=True):
            # These stay on the device until a shard is full, so that a GPU is never waited for.
            shard.append({key: each[: len(batch)] for key, each in tensors.items()})
            digests += [files.dataset.digests[index] for index in batch.tolist()]
            if len(digests) >= cache.shard_photos or batch is batches[-1]:
                cache.add(digests, shard)
                digests = []
                shard = []
            if cache.has_failed:
                return
            advance(len(batch))


def _lacking(files: PhotoSource, cache: FeatureCache, ids: Tensor) -> dict[str, int]:
    """Return by digest the id of each photo that is still to be added."""
    if cache.has_failed:
        return {}
    by_digest = {files.dataset.digests[index]: index for index in ids.tolist()}
    missing = cache.missing(by_digest)
    return {digest: index for digest, index in by_digest.items() if digest in missing}


def _batch_size(files: PhotoSource) -> int:
    return 16 if files.runtime.device.type == "cpu" else 128


def _batches(files: PhotoSource, photos: Mapping[str, int]) -> Sequence[Tensor]:
    if not photos:
        return ()
    return torch.tensor(list(photos.values())).split(_batch_size(files))


def _padded(files: PhotoSource, rows: Tensor) -> Tensor:
    """Repeat a batch's rows up to a full batch. The size picks the kernel, and so the rounding."""
    size = _batch_size(files)
    return rows if len(rows) == size else rows[torch.arange(size) % len(rows)]
