"""Builds an open_clip model with pretrained weights or, on request, random ones."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from pickle import UnpicklingError
from textwrap import shorten
from typing import Any

import open_clip
import torch
from open_clip.model import (
    convert_to_custom_text_state_dict,
    resize_pos_embed,
    resize_text_pos_embed,
)
from open_clip.utils import to_2tuple
from torch import Tensor
from torch.overrides import TorchFunctionMode

from czsl_clip import openai_archive
from czsl_clip.checkpoints import read_weights
from czsl_clip.sources import CONFIG, Source, Unavailable, first_line, locate, outline
from czsl_core import UserError

logger = logging.getLogger(__name__)


def load(
    name: str,
    weights: Path | None,
    *,
    random_weights: bool = False,
    as_named: bool = False,
    family: str,
    option: str,
) -> tuple[Any, Source]:
    """Return the frozen open_clip model and its source.

    `as_named` is the option of `OpenClipOptions`. `family`, such as `--backbone open-clip`, and
    `option`, the key that sets `weights`, are used in messages that say how to supply weights.
    """
    try:
        source = locate(name, weights)
        if reason := _unsupported(source):
            raise UserError(
                f"czsl cannot use '{name}': {reason}. Choose one of open_clip's plain ViT models, "
                "such as ViT-B-32/laion2b_s34b_b79k."
            )
        file = None if random_weights else source.weights()
    except Unavailable as error:
        raise UserError(
            f"{error} Supply the weights as a folder that holds them and {CONFIG}, with "
            f"{family}:FOLDER, or as a file for a named architecture, with --set {option}=FILE."
        ) from error
    if file is None:
        model = _build(name, source.config)
    elif openai_archive.is_torchscript(file):
        with _WithoutInitialisation():
            model = _build(name, source.config)
        _load_archive(model, file, name, source)
    else:
        with _explained(file, name):
            state = read_weights(file)
            if not as_named:
                _require_activation(source, file, family, option)
                source = _at_own_sizes(source, state, file)
            with _WithoutInitialisation():
                model = _build(name, source.config)
            _load_state(model, state, resample=as_named)
    return model.eval().requires_grad_(False), source


class _WithoutInitialisation(TorchFunctionMode):
    """Skips the drawing of weights that a strict load will replace, which takes seconds."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


@contextmanager
def _explained(file: Path, name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Each format fails in its own way.
        reason = shorten(str(error), 200, placeholder=" …").rstrip(".") or type(error).__name__
        if isinstance(error, UnpicklingError):  # torch's own text advises running the file's code.
            reason = "it cannot be read as plain tensors"
        raise UserError(
            f"{file} does not hold open_clip's weights for '{name}' ({reason}). It is damaged, of "
            "another architecture, or in another format. Use open_clip_model.safetensors from the "
            "model's repository or, for transformers' layout, --backbone hf-clip:FOLDER."
        ) from error


def _require_activation(source: Source, file: Path, family: str, option: str) -> None:
    """Ask for the activation where nothing says it. The wrong one gives other features."""
    if architecture := source.ambiguous_architecture:
        raise UserError(
            f"{architecture} comes with two activations, and {file} does not say which it was "
            f"trained with. For QuickGELU, as in OpenAI's, MetaCLIP's and DFN's weights and those "
            f"tuned from them, use {family}:{architecture}-quickgelu. For GELU, as in LAION-2B's "
            f"and DataComp's, add --set {option.removesuffix('weights')}as_named=true."
        )


def _at_own_sizes(source: Source, state: Mapping[str, Tensor], file: Path) -> Source:
    """Return the source with the image size and the context length that the weights have."""
    config = deepcopy(dict(source.config))
    vision, text = config["vision_cfg"], config["text_cfg"]
    cells = len(state["visual.positional_embedding"]) - 1
    patch = to_2tuple(vision.get("patch_size", 16))[0]
    named = to_2tuple(vision.get("image_size", 224))[0]
    if cells != (named // patch) ** 2:
        vision["image_size"] = math.isqrt(cells) * patch
        logger.info(f"{file} is for photos of {vision['image_size']} pixels, not of {named}.")
    positions = state.get("positional_embedding", state.get("text.positional_embedding"))
    if positions is not None and len(positions) != text.get("context_length", 77):
        text["context_length"] = len(positions)
    return replace(source, config=config)


def _load_state(model: Any, state: dict[str, Tensor], resample: bool) -> None:
    """Load the weights strictly, but for the differences between open_clip's own releases."""
    if isinstance(model, open_clip.CustomTextCLIP):
        state = convert_to_custom_text_state_dict(state)
    state["logit_scale"] = state["logit_scale"].reshape(model.logit_scale.shape)
    if model.logit_bias is not None:
        bias = state.get("logit_bias", torch.zeros_like(model.logit_bias))
        state["logit_bias"] = bias.reshape(model.logit_bias.shape)
    if resample:
        resize_pos_embed(state, model)
        resize_text_pos_embed(state, model)
    model.load_state_dict(state)


def _load_archive(model: Any, file: Path, name: str, source: Source) -> None:
    own = f"{openai_archive.architecture_of(file)}/openai"
    if outline(locate(own).config) != outline(source.config):
        raise UserError(
            f"{file} holds OpenAI's {own}, and '{name}' has other sizes or another activation. "
            f"Use --backbone open-clip:{file}."
        )
    tensors = openai_archive.state_dict_of(file)
    model.load_state_dict({key: tensors[key] for key in model.state_dict()})


def _build(name: str, config: Mapping[str, Any]) -> Any:
    arguments = deepcopy(dict(config))
    arguments["vision_cfg"]["patch_dropout"] = 0.0
    cls = open_clip.CustomTextCLIP if arguments.pop("custom_text", False) else open_clip.CLIP
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        try:
            return cls(**arguments)
        except (TypeError, ValueError, AssertionError) as error:
            raise UserError(
                f"open_clip cannot build '{name}' from its configuration ({first_line(error)})."
            ) from error


def _unsupported(source: Source) -> str | None:
    vision, text = source.config.get("vision_cfg"), source.config.get("text_cfg")
    if not (isinstance(vision, dict) and isinstance(text, dict)):
        return "it lacks an image tower or a text tower"
    if text.get("no_causal_mask") or text.get("hf_model_name"):
        return "its text tower is not causal (for a SigLIP, use --backbone hf-clip:NAME)"
    if (
        set(source.config) & {"multimodal_cfg", "genlip_cfg"}
        or text.get("embed_cls")
        or text.get("text_arch", "clip") != "clip"
        or text.get("pool_type", "argmax") not in ("argmax", "eos")
    ):
        return "its text tower is not CLIP's, which is read at the end of the prompt"
    if any(text.get(key) for key in ("hf_tokenizer_name", "tokenizer_type", "tokenizer_kwargs")):
        return "it does not use CLIP's tokenizer"
    if (
        vision.get("timm_model_name")
        or not isinstance(vision.get("layers", 12), int)
        or vision.get("attentional_pool")
        or vision.get("pool_type") == "none"
    ):
        return "its image tower is not open_clip's plain vision transformer"
    size = vision.get("image_size", 224)
    if not isinstance(size, int) and len(set(size)) > 1:
        return "it takes photos that are not square"
    if source.preprocessing.get("resize_mode") == "longest":
        return "it pads photos, where czsl crops or squashes them"
    return None
