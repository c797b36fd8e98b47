"""Builds an open_clip model with pretrained weights or, on request, random ones."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import open_clip
import torch

from czsl_clip import openai_archive
from czsl_clip.sources import CONFIG, Source, Unavailable, first_line, locate, outline
from czsl_core import UserError


def load(
    name: str, weights: Path | None, *, random_weights: bool = False, family: str, option: str
) -> tuple[Any, Source]:
    """Return the frozen open_clip model and its source.

    `family`, such as `--backbone open-clip`, and `option`, the key that sets `weights`, are used in
    error messages that say how to supply weights.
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
    model = _build(name, source.config)
    if file is not None and openai_archive.is_torchscript(file):
        _load_archive(model, file, name, source)
    elif file is not None:
        try:
            open_clip.load_checkpoint(model, str(file), strict=True, weights_only=True)
        except Exception as error:  # Each format fails in its own way.
            raise UserError(
                f"{file} does not hold open_clip's weights for '{name}' ({type(error).__name__}). "
                "It is damaged, of another architecture, or in another format. Use "
                "open_clip_model.safetensors from the model's repository or, for transformers' "
                "layout, --backbone hf-clip:FOLDER."
            ) from error
    return model.eval().requires_grad_(False), source


def _load_archive(model: Any, file: Path, name: str, source: Source) -> None:
    own = f"{openai_archive.architecture_of(file)}/openai"
    if outline(locate(own).config) != outline(source.config):
        raise UserError(
            f"{file} holds OpenAI's {own}, and '{name}' has other sizes or another activation. "
            f"Use --backbone open-clip:{file}."
        )
    model.load_state_dict(openai_archive.state_dict_of(file))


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
