"""Loads a transformers model. The library is imported late: a dry run does not need it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from PIL.Image import Resampling

from czsl_core import Preprocessing, UserError
from czsl_vision.source import CONFIG, Source, read_weights, reason

PREPROCESSOR = "preprocessor_config.json"
PROCESSOR = "processor_config.json"
CONVNEXT_SQUASHES_FROM = 384


def read_config(source: Source) -> Any:
    """Return the model's configuration, or its image tower's if it also has a text tower."""
    stored, file = source.json(CONFIG), source.file(CONFIG)
    if "architecture" in stored:
        raise UserError(f"'{source.name}' is a timm model. Try --backbone timm:{source.name}.")
    from transformers import MODEL_MAPPING, AutoConfig

    with _explained(f"read {file}", source):
        config = AutoConfig.from_pretrained(file, trust_remote_code=False)
        config = getattr(config, "vision_config", config)
        takes = MODEL_MAPPING[type(config)].main_input_name
    if takes != "pixel_values":
        raise UserError(f"'{source.name}' is no vision model: it takes {takes}, not pixels.")
    return config


def read_preprocessing(source: Source) -> Preprocessing:
    file = source.local(PREPROCESSOR) or source.local(PROCESSOR) or source.file(PREPROCESSOR)
    from transformers import AutoImageProcessor

    with _explained(f"read {file}", source):
        own = AutoImageProcessor.from_pretrained(file.parent, trust_remote_code=False)
        scaled = own.size.get("shortest_edge") or min(own.size["height"], own.size["width"])
        size, crops, fraction = scaled, bool(own.size.get("shortest_edge")), 1.0
        if own.do_center_crop:
            size = min(own.crop_size["height"], own.crop_size["width"])
            crops, fraction = crops or size < scaled, min(size / scaled, 1.0)
        elif crops and getattr(own, "crop_pct", None):
            crops = size < CONVNEXT_SQUASHES_FROM
            fraction = own.crop_pct if crops else 1.0
        # czsl scales pixels to 0–1 before it normalises them; a processor may choose otherwise.
        top = 255 * own.rescale_factor if own.do_rescale else 255
        mean, std = (own.image_mean, own.image_std) if own.do_normalize else (0.0, 1.0)
        mean, std = ((torch.tensor(v, dtype=torch.float64) / top).expand(3) for v in (mean, std))
        return Preprocessing(
            size=size,
            mean=tuple(mean.tolist()),
            std=tuple(std.tolist()),
            resize="crop" if crops else "squash",
            crop_fraction=fraction,
            interpolation=Resampling(own.resample).name.lower(),
        )


def load_model(source: Source, config: Any, random_weights: bool) -> Any:
    """Load the model in float32, without a head or weights that a forward pass never uses."""
    from transformers import MODEL_MAPPING

    files = [] if random_weights else source.weight_files()
    origin = f" from {files[0]}" if files else ""
    with _explained(f"load '{source.name}'{origin}", source):
        model_class = MODEL_MAPPING[type(config)]
        if random_weights:
            return _trimmed(model_class(config).float())
        model, report = model_class.from_pretrained(
            None,
            config=config,
            state_dict={key: value for file in files for key, value in read_weights(file).items()},
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
    unfit = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if lacking := sorted(unfit.intersection(_trimmed(model).state_dict())):
        raise UserError(
            f"{files[0]} does not fit '{source.name}': {len(lacking)} weights are missing or of "
            f"another shape, such as {lacking[0]}. {source.advice}"
        )
    return model


def _trimmed(model: Any) -> Any:
    # A ViT's dense pooler is untrained in most checkpoints. Its classifier reads the class token.
    if hasattr(getattr(model, "pooler", None), "dense"):
        model.pooler = None
    for module in model.modules():
        if getattr(module, "mask_token", None) is not None:
            module.mask_token = None
    return model


@contextmanager
def _explained(action: str, source: Source) -> Iterator[None]:
    """Silence transformers' reports and bars, and turn its errors into one message."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:
        raise UserError(f"Cannot {action} ({reason(error)}). {source.advice}") from error
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
