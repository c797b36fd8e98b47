"""Cache keys."""

import hashlib
import inspect
import marshal
from dataclasses import replace
from pathlib import Path

import PIL

from czsl_core.extensions.engine import Engine
from czsl_core.features.frozen import FrozenPass
from czsl_core.model.extractor import FeatureExtractor
from czsl_core.parts.backbone import Backbone


def cache_identity(frozen: FrozenPass) -> str:
    """Return the cache key's text: weights, settings, code, decoder, precision, device, engine."""
    extractor = frozen.extractor
    arithmetic = f"{frozen.runtime.settings.precision} {frozen.runtime.device.type}"
    if frozen.engine:
        arithmetic += f" {_code_digest(type(frozen.engine))}"
    code = _code_digest(type(extractor.backbone))
    return f"{extractor.identity} {code} {PIL.__version__} {arithmetic}"


def pixel_identity(extractor: FeatureExtractor) -> str:
    """Return the cache key's text for resized photos. Backbones that resize alike share it."""
    resizing = replace(extractor.backbone.preprocessing, mean=(), std=())
    return f"pixels {resizing} {extractor.true_colour} {PIL.__version__}"


def _code_digest(owner: type) -> str:
    """Hash the files that define the class and its bases or, in a notebook, their methods."""
    digest = hashlib.sha256()
    for cls in owner.__mro__:
        if cls in (*Backbone.__mro__, Engine):
            continue
        try:
            digest.update(Path(inspect.getfile(cls)).read_bytes())
        except (OSError, TypeError):
            for method in filter(inspect.isfunction, vars(cls).values()):
                digest.update(marshal.dumps(method.__code__.replace(co_filename=""), 2))
    return digest.hexdigest()
