"""A cache of one model's embeddings of photo files, so that looking again needs no backbone."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import xxhash
from safetensors.torch import save
from torch import Tensor

from czsl_core import PATHS, PIXELS, BadPhoto, Embeddings, FeatureCache, FrozenPass
from czsl_core.utils import digest_of
from czsl_deploy.prediction.embedding import Embedded, Numbered, PhotoEmbedder
from czsl_deploy.prediction.photo_inputs import Listed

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
    cache = FeatureCache.derived(
        frozen, f"embeddings {weights}", lambda raw: _tensors(embedder.embed(frozen, raw))
    )
    for batch, tensors in _read_cached(cache, digests, waiting):
        yield Embedded(batch, _embeddings(tensors).apply(embedder.runtime.move))
    if not waiting:
        return
    computed = _compute_missing(embedder, frozen, digests, waiting)
    obstacle = cache.obstacle([digests[index] for index in waiting if index in digests])
    if obstacle:
        cache.warn_unused(obstacle)
        yield from computed
        return
    cache.describe(f"{backbone}, embedded")
    shard: dict[str, dict[str, Tensor]] = {}
    for each in computed:
        tensors = _tensors(each.embeddings.apply(Tensor.cpu)) if each.embeddings else {}
        for row, (index, _) in enumerate(each.good):
            if index in digests:
                shard[digests[index]] = {key: t[row : row + 1] for key, t in tensors.items()}
        if len(shard) >= cache.shard_photos:
            cache.add(list(shard), list(shard.values()))
            shard.clear()
        yield each
    cache.add(list(shard), list(shard.values()))


def _compute_missing(
    embedder: PhotoEmbedder,
    frozen: FrozenPass,
    digests: Mapping[int, str],
    waiting: dict[int, Listed],
) -> Iterator[Embedded]:
    if frozen.depth != PIXELS:
        for batch, raw in _read_cached(FeatureCache.of_activations(frozen), digests, waiting):
            yield Embedded(batch, embedder.embed(frozen, raw))
    if waiting:
        yield from embedder.embedded(embedder.batched(waiting.items()), frozen)


def _read_cached(
    cache: FeatureCache, digests: Mapping[int, str], waiting: dict[int, Listed]
) -> Iterator[tuple[Numbered, dict[str, Tensor]]]:
    """Yield in batches the waiting photos that the cache holds, and take them off `waiting`."""
    files = [index for index in waiting if index in digests]
    missing = cache.missing(digests[index] for index in files)
    held = [index for index in files if digests[index] not in missing]
    for start in range(0, len(held), _CACHED_BATCH):
        batch = held[start : start + _CACHED_BATCH]
        try:
            tensors = cache.read([digests[index] for index in batch])
        except OSError:  # The cache has been cleared meanwhile.
            return
        yield [(index, waiting.pop(index)) for index in batch], tensors


def _digests(photos: Sequence[Listed]) -> dict[int, str]:
    """Return the digests of the regular files, by position. A pipe can be read only once."""
    digests = {}
    for index, photo in enumerate(photos):
        with suppress(BadPhoto, OSError):
            if isinstance(photo, str) and Path(photo).is_file():
                digests[index] = digest_of(photo)
    return digests


def _tensors(embeddings: Embeddings) -> dict[str, Tensor]:
    return embeddings.present() | {f"extra-{key}": each for key, each in embeddings.extras.items()}


def _embeddings(tensors: Mapping[str, Tensor]) -> Embeddings:
    extras = {k.removeprefix("extra-"): each for k, each in tensors.items() if k not in PATHS}
    return Embeddings(**{k: each for k, each in tensors.items() if k in PATHS}, extras=extras)
