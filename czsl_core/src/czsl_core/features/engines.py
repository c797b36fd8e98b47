"""Choosing and starting the engine that runs the frozen backbone."""

import logging
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from czsl_core.common.errors import UserError, first_line
from czsl_core.extensions.engine import Engine
from czsl_core.features.pixels import drawn_pixels
from czsl_core.model.extractor import FeatureExtractor, as_stored
from czsl_core.plugins.registry import get_part, list_parts, registry
from czsl_core.runtime.runtime import Runtime

logger = logging.getLogger(__name__)

_BATCH = 16

Compiled = Callable[[Tensor], dict[str, Tensor]]
"""Maps any number of uint8 photos [B, H, W, 3] to their activations by name."""

_STARTED = WeakKeyDictionary[nn.Module, dict[Any, Compiled | None]]()


def choose_engine(runtime: Runtime, photos: int) -> Engine | None:
    """Return the engine for this many photos, or None for torch."""
    name = runtime.settings.engine
    precision = runtime.settings.precision
    # Asking for torch.compile is asking for torch, unless the precision is one that torch lacks.
    prefers_torch = runtime.settings.compile and precision != "int8"
    if name == "auto" and runtime.device.type == "cpu" and not prefers_torch:
        for entry in list_parts("engine"):
            candidate: Engine = entry.load()()
            if precision in candidate.precisions and candidate.wanted(precision, photos):
                return candidate
    if name in ("auto", "torch"):
        if precision == "int8":
            raise UserError("int8 needs the CPU, and an engine that has it, such as czsl_export's.")
        return None
    spec = registry().qualify_name("czsl_core", "engine", name)
    engine: Engine = get_part("engine", spec)()
    if runtime.device.type != "cpu" or precision not in engine.precisions:
        raise UserError(
            f"The engine '{name}' runs on the CPU in {' or '.join(engine.precisions)}, and this "
            f"is {precision} on {runtime.device}."
        )
    return engine


def compiled_pass(
    engine: Engine, extractor: FeatureExtractor, depth: int, runtime: Runtime
) -> Compiled | None:
    """Compile the backbone up to a frozen depth, once for each extractor.

    Args:
        engine: The engine that compiles it.
        extractor: The backbone.
        depth: The depth of the activations to return.
        runtime: The run's device and precision.

    Returns:
        The compiled function, or None if the engine failed and torch should run the backbone.
    """
    started = _STARTED.setdefault(extractor, {})
    key = type(engine), depth
    if key not in started:
        started[key] = _compile(engine, extractor, depth, runtime)
    return started[key]


@torch.no_grad()
def _compile(
    engine: Engine, extractor: FeatureExtractor, depth: int, runtime: Runtime
) -> Compiled | None:
    settings = runtime.settings
    pixels = drawn_pixels(extractor.backbone.preprocessing, _BATCH)
    activations = extractor.advance(extractor.normalised(pixels[:1]), depth)
    expected = {key: as_stored(each).float() for key, each in activations.tensors.items()}
    try:
        run = engine.compile(_FrozenNetwork(extractor, depth).eval(), pixels, settings.precision)
        pairs = zip(run(pixels), expected.values(), strict=True)
        same = [(found[:1] - wanted).norm() <= 1e-3 * wanted.norm() for found, wanted in pairs]
        if settings.precision == "fp32" and not all(same):
            raise ValueError("its features differ from torch's")
    except Exception as error:  # Exporters raise many kinds.
        reason = f"The engine cannot run this backbone: {first_line(error.__cause__ or error)}"
        if settings.engine != "auto" or settings.precision != "fp32":
            raise UserError(f"{reason}. Use fp32, and runtime.engine=torch.") from error
        logger.info(f"{reason}. Using torch.")
        return None
    keys = list(expected)

    def in_full_batches(photos: Tensor) -> dict[str, Tensor]:
        outputs = []
        for batch in photos.split(_BATCH):
            padded = batch[torch.arange(_BATCH) % len(batch)]
            outputs.append(run(padded))
        joined = (torch.cat(pieces)[: len(photos)] for pieces in zip(*outputs, strict=True))
        return dict(zip(keys, joined, strict=True))

    return in_full_batches


class _FrozenNetwork(nn.Module):
    """Maps uint8 pixels [B, H, W, 3] to the tensors of the activations at a frozen depth."""

    def __init__(self, extractor: FeatureExtractor, depth: int) -> None:
        super().__init__()
        self.depth = depth
        self.extractor = extractor

    def train(self, mode: bool = True) -> "_FrozenNetwork":
        self.training = mode  # The extractor is shared with the run, so its mode is left alone.
        return self

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        inputs = self.extractor.normalised(pixels)
        return tuple(self.extractor.advance(inputs, self.depth).tensors.values())
