"""The pass through the backbone's frozen part, by torch or by an engine."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from czsl_core.extensions.engine import Engine
from czsl_core.features.engines import compiled_pass
from czsl_core.features.pixels import preprocess
from czsl_core.model.extractor import FeatureExtractor, as_stored
from czsl_core.parts.records import PIXELS, Activations
from czsl_core.runtime.runtime import Runtime

Raw = dict[str, Tensor]
"""A batch on the CPU: its "pixels", or else its activations in float16."""


@torch.no_grad()
def frozen_activations(
    extractor: FeatureExtractor, inputs: Tensor | Activations, depth: int, runtime: Runtime
) -> Activations:
    """Run the backbone up to a frozen depth, and round the activations as the cache does.

    Args:
        extractor: The backbone.
        inputs: uint8 pixels [B, H, W, 3], or activations at a lower depth.
        depth: The depth of the activations to return.
        runtime: The run's device and precision.
    """
    if isinstance(inputs, Tensor):
        inputs = extractor.normalised(runtime.move(inputs))
    if depth == PIXELS:
        return inputs
    with runtime.autocast():
        activations = extractor.advance(inputs, depth)
        return activations.apply(lambda each: as_stored(each).float().contiguous())


class FrozenPass:
    """Takes pixels to a frozen depth in two steps: `begin` on any thread, then `finish`.

    An engine does its work in `begin`, so that each core decodes and encodes batches of its own.
    """

    def __init__(
        self, extractor: FeatureExtractor, depth: int, runtime: Runtime, engine: Engine | None
    ) -> None:
        self.extractor = extractor
        self.depth = depth
        self.runtime = runtime
        self.preprocessing = extractor.backbone.preprocessing
        self.engine = None if depth == PIXELS else engine
        self._compiled: Callable[[Tensor], Raw] | None = None

    @property
    def workers(self) -> int:
        """How many threads should call `begin`."""
        if self._compiled is None:
            return self.runtime.workers
        return self.runtime.settings.workers or torch.get_num_threads()

    def start_engine(self) -> None:
        """Compile the backbone, unless that has been done for this extractor."""
        if self.engine is not None:
            self._compiled = compiled_pass(self.engine, self.extractor, self.depth, self.runtime)

    def resized(self, photo: Image.Image) -> NDArray[np.uint8]:
        """Return an RGB photo's pixels [H, W, 3] at the backbone's input size."""
        return preprocess(photo, self.preprocessing)

    def begin(self, pixels: Tensor) -> Raw:
        """Start on uint8 pixels [B, H, W, 3]. Any thread may call it."""
        if self._compiled is None:
            return {"pixels": self.runtime.pin(pixels)}
        return {key: as_stored(each) for key, each in self._compiled(pixels).items()}

    def finish(self, raw: Raw) -> Activations:
        """Turn the result of `begin` into activations on the device."""
        if "pixels" in raw:
            return frozen_activations(self.extractor, raw["pixels"], self.depth, self.runtime)
        return Activations(self.depth, {k: self.runtime.move(t).float() for k, t in raw.items()})
