"""A cache of one model's embeddings of photo files, so that looking again needs no backbone."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import torch
import xxhash
from safetensors.torch import save
from torch import Tensor

from czsl_core.data.photos import BadPhoto, digest_of
from czsl_core.features.filling import (
    SHARD_BYTES,
    SHARD_PHOTOS,
    cache_obstacle,
    describe_store,
    open_stores,
    probe_tolerance,
)
from czsl_core.features.frozen import FrozenPass
from czsl_core.features.identity import cache_identity
from czsl_core.features.pixels import drawn_pixels
from czsl_core.features.store import FeatureStore, store_folder
from czsl_core.parts.records import PATHS, PIXELS, Embeddings
from czsl_core.runs.embedding import Embedded, Numbered, PhotoEmbedder
from czsl_core.runs.photo_inputs import Listed

logger = logging.getLogger(__name__)

Stores = Mapping[str, FeatureStore]
_CACHED_BATCH = 256


def embedded_through_cache(
    embedder: PhotoEmbedder, photos: Sequence[Listed], backbone: str
) -> Iterator[Embedded]:
    """Yield every photo once, in no fixed order.

    A file's embeddings are read from the cache, or made from the features that a run cached, or
    else from the file. Those that are made are kept.
    """
    frozen = embedder.frozen(len(photos))
    digests = _digests(photos) if embedder.runtime.settings.cache else {}
    waiting = dict(enumerate(photos))
    if not digests:
        yield from embedder.embedded(embedder.batched(waiting.items()), frozen)
        return
    weights = xxhash.xxh3_128_hexdigest(save(embedder.model.state()))
    folder = store_folder(f"{cache_identity(frozen)} embeddings {weights}")
    probe = _tensors(embedder.embed(frozen, {"pixels": drawn_pixels(frozen.preprocessing)}))
    tolerance = probe_tolerance(embedder.runtime)
    stores = {key: FeatureStore(folder / key, each[0], tolerance) for key, each in probe.items()}
    for batch, tensors in _held(stores, digests, waiting):
        yield Embedded(batch, _embeddings(tensors).apply(embedder.runtime.move))
    if not waiting:
        return
    made, row_bytes = _made(embedder, frozen, digests, waiting), _row_bytes(stores)
    if obstacle := cache_obstacle(folder, len(waiting) * row_bytes):
        logger.warning(f"Going without the cache: {obstacle}. CZSL_CACHE can name another folder.")
        yield from made
        return
    describe_store(folder, frozen, f"{backbone}, embedded")
    shard: dict[str, dict[str, Tensor]] = {}
    for each in made:
        tensors = _tensors(each.embeddings.apply(Tensor.cpu)) if each.embeddings else {}
        for row, (index, _) in enumerate(each.good):
            if index in digests:
                shard[digests[index]] = {key: values[row] for key, values in tensors.items()}
        if len(shard) >= min(SHARD_PHOTOS, SHARD_BYTES // row_bytes):
            _store(shard, stores)
        yield each
    _store(shard, stores)


def _made(
    embedder: PhotoEmbedder,
    frozen: FrozenPass,
    digests: Mapping[int, str],
    waiting: dict[int, Listed],
) -> Iterator[Embedded]:
    if frozen.depth != PIXELS:
        for batch, raw in _held(open_stores(frozen)[1], digests, waiting):
            yield Embedded(batch, embedder.embed(frozen, raw))
    if waiting:
        yield from embedder.embedded(embedder.batched(waiting.items()), frozen)


def _held(
    stores: Stores, digests: Mapping[int, str], waiting: dict[int, Listed]
) -> Iterator[tuple[Numbered, dict[str, Tensor]]]:
    """Yield in batches the waiting photos that the stores hold, and take them off `waiting`."""
    held = [index for index in waiting if index in digests]
    for store in stores.values():
        store.find(digests[index] for index in held)
        held = [index for index in held if digests[index] in store]
    for start in range(0, len(held), _CACHED_BATCH):
        batch = held[start : start + _CACHED_BATCH]
        try:
            tensors = {k: store.read([digests[i] for i in batch]) for k, store in stores.items()}
        except OSError:  # The cache has been cleared meanwhile.
            return
        yield [(index, waiting.pop(index)) for index in batch], tensors


def _store(shard: dict[str, dict[str, Tensor]], stores: Stores) -> None:
    for key, store in stores.items() if shard else ():
        store.add(list(shard), torch.stack([each[key] for each in shard.values()]))
    shard.clear()


def _digests(photos: Sequence[Listed]) -> dict[int, str]:
    """Return the digests of the regular files, by position. A pipe can be read only once."""
    digests = {}
    for index, photo in enumerate(photos):
        with suppress(BadPhoto, OSError):
            if isinstance(photo, str) and Path(photo).is_file():
                digests[index] = digest_of(photo)
    return digests


def _row_bytes(stores: Stores) -> int:
    return sum(store.row_bytes for store in stores.values())


def _tensors(embeddings: Embeddings) -> dict[str, Tensor]:
    return embeddings.present() | {f"extra-{key}": each for key, each in embeddings.extras.items()}


def _embeddings(tensors: Mapping[str, Tensor]) -> Embeddings:
    extras = {k.removeprefix("extra-"): each for k, each in tensors.items() if k not in PATHS}
    return Embeddings(**{k: each for k, each in tensors.items() if k in PATHS}, extras=extras)
