"""Starting the backbone from a state that another run has cached, in place of the pixels."""

from collections.abc import Iterator

import torch

from czsl_core.features.cache import FeatureCache
from czsl_core.features.frozen import FrozenPass, Raw, frozen_activations
from czsl_core.features.pixels import drawn_pixels
from czsl_core.parts.records import Activations


class CachedStart:
    """The cache at a lower depth: the state there, and all that the run reads below it."""

    def __init__(self, frozen: FrozenPass, depth: int) -> None:
        self.frozen = frozen
        self.depth = depth
        extractor = frozen.extractor
        runtime = frozen.runtime
        self.cache = FeatureCache.of_activations(
            FrozenPass(extractor, depth, runtime, frozen.engine)
        )
        pixels = extractor.normalised(runtime.move(drawn_pixels(frozen.preprocessing)))
        with torch.no_grad(), runtime.autocast():
            self._state_dtype = extractor.advance(pixels, depth).state.dtype

    def finish(self, raw: Raw) -> Activations:
        """Run a cached batch up to the pass's depth, in the dtypes that a whole pass would use."""
        frozen = self.frozen
        inputs = Activations(self.depth, raw).apply(frozen.runtime.move).apply(torch.Tensor.float)
        inputs = inputs.with_state(inputs.state.to(self._state_dtype))
        return frozen_activations(frozen.extractor, inputs, frozen.depth, frozen.runtime)


def cached_starts(cache: FeatureCache) -> Iterator[CachedStart]:
    """Yield a start for each lower depth at which the cache has states, the deepest first."""
    frozen = cache.frozen
    if frozen.runtime.settings.precision == "int8":  # An engine's pass cannot be entered midway.
        return
    for depth in reversed(range(frozen.depth)):
        if (cache.folder / f"state{depth}").is_dir():
            yield CachedStart(frozen, depth)
