"""What cached features depend on, beside the photo."""

import hashlib
import inspect
import marshal
from pathlib import Path

import numpy as np
import PIL
import torch
from PIL import Image
from torch import Tensor

from czsl_core.features.pixels import preprocess
from czsl_core.model.extractor import FeatureExtractor
from czsl_core.parts.backbone import Backbone, Preprocessing
from czsl_core.runtime import Runtime


def cache_identity(extractor: FeatureExtractor, runtime: Runtime) -> str:
    """Return the cache key's text: weights, settings, code, decoder, precision and device type."""
    arithmetic = f"{runtime.settings.precision} {runtime.device.type}"
    code = _code_digest(type(extractor.backbone))
    return f"{extractor.identity} {code} {PIL.__version__} {arithmetic}"


def probe_pixels(preprocessing: Preprocessing) -> Tensor:
    """Return a fixed image [1, H, W, 3] with patches of colour and fine grain."""
    noise = np.frombuffer(hashlib.shake_128(b"czsl").digest(96 * 128 * 3), np.uint8)
    grain = noise.reshape(96, 128, 3)
    patches = grain[:6, :8].repeat(16, 0).repeat(16, 1)
    return torch.tensor(preprocess(Image.fromarray(patches // 4 * 3 + grain // 4), preprocessing))[
        None
    ]


def _code_digest(backbone: type[Backbone]) -> str:
    """Hash the files that define the class and its bases or, in a notebook, their methods."""
    digest = hashlib.sha256()
    for cls in (each for each in backbone.__mro__ if each not in Backbone.__mro__):
        try:
            digest.update(Path(inspect.getfile(cls)).read_bytes())
        except (OSError, TypeError):
            for method in filter(inspect.isfunction, vars(cls).values()):
                digest.update(marshal.dumps(method.__code__.replace(co_filename=""), 2))
    return digest.hexdigest()
