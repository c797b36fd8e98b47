"""Lookup of an open_clip model's configuration and weights file from its name."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import open_clip

from czsl_clip import openai_archive
from czsl_core import UserError, download, local_model
from czsl_core.utils import refuse_adapter

CONFIG = "open_clip_config.json"
WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth")


class Unavailable(UserError):
    """The error for weights that cannot be found or downloaded. The caller adds advice."""


@dataclass(frozen=True)
class Source:
    config: Mapping[str, Any]
    """open_clip's `model_cfg`."""
    preprocessing: Mapping[str, Any]
    """open_clip's `preprocess_cfg`: what differs from OpenAI's."""
    weights: Callable[[], Path]
    """Finds or downloads the weights file. Called only once the architecture is known to fit."""
    ambiguous_architecture: str = ""
    """The architecture's name, if it comes with both activations and no tag says which."""


def locate(name: str, weights: Path | None = None) -> Source:
    """Return the configuration, preprocessing and weights source of the model `name`.

    `name` is ARCHITECTURE[/TAG], a hub repository or a folder. `weights`, if given, replaces the
    model's own weights.
    """
    name = re.sub("^(hf-hub|local-dir):", "", name)
    if weights is None:
        return _named(name)
    if not weights.exists():
        raise Unavailable(f"There is no file or folder {weights}.")
    if not (weights / CONFIG).is_file():
        return replace(_named(name), weights=partial(_weights_in, weights))
    source = _described_by(weights / CONFIG, partial(_weights_in, weights))
    if _is_architecture(name) and outline(_named(name).config) != outline(source.config):
        raise UserError(
            f"{weights} holds another architecture than {name}. Name the folder itself as the "
            f"model: open-clip:{weights}."
        )
    return source


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".: ")


def _is_architecture(name: str) -> bool:
    return name.partition("/")[0] in open_clip.list_models()


def _named(name: str) -> Source:
    path = local_model(name)
    if path and path.is_dir():
        if not (path / CONFIG).is_file():
            refuse_adapter(path, path)
        if (path / "config.json").is_file() and not (path / CONFIG).is_file():
            raise UserError(
                f"{path} has no {CONFIG}. If it is in transformers' format, use --backbone "
                f"hf-clip:{path}."
            )
        if not (path / CONFIG).is_file():
            raise Unavailable(f"{path} has no {CONFIG}, so its architecture is unknown.")
        return _described_by(path / CONFIG, partial(_weights_in, path))
    if path and path.is_file() and openai_archive.is_torchscript(path):
        source = _built_in(openai_archive.architecture_of(path), "openai")
        return replace(source, weights=lambda: path)
    if path and path.is_file():
        raise Unavailable(f"{path} is a file, and a weights file does not name its architecture.")
    if _is_architecture(name):
        return _built_in(*name.partition("/")[::2])
    if near := get_close_matches(name.partition("/")[0], open_clip.list_models(), 1, 0.7):
        hint = f" Did you mean the architecture '{near[0]}'?"
    else:
        hint = ""
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        raise Unavailable(f"'{name}' is no folder, hub repository or open_clip architecture.{hint}")
    try:
        config = _fetch(name, CONFIG)
    except Unavailable as error:
        raise Unavailable(f"{error}{hint}") from error
    return _described_by(config, partial(_fetch, name, *WEIGHTS))


def _built_in(architecture: str, tag: str) -> Source:
    config = open_clip.get_model_config(architecture)
    tags = ", ".join(open_clip.list_pretrained_tags_by_model(architecture)) or "none"
    published = open_clip.get_pretrained_cfg(architecture, tag)
    if tag and not published:
        raise UserError(f"{architecture} has no weights tagged '{tag}'. Its tags are: {tags}.")
    if published.get("quick_gelu"):
        config["quick_gelu"] = True  # open_clip would only warn, and use the wrong activation.

    def weights() -> Path:
        if not published.get("hf_hub"):
            raise Unavailable(
                f"'{architecture}/{tag}' is not on the hub."
                if tag
                else f"'{architecture}' names no weights. Add /TAG, where its tags are: {tags}."
            )
        repository, _, file = published["hf_hub"].rpartition("/")
        return _fetch(repository, *([file] if file else WEIGHTS))

    is_ambiguous = not tag and f"{architecture}-quickgelu" in open_clip.list_models()
    return Source(config, published, weights, architecture if is_ambiguous else "")


def _fetch(repository: str, *names: str) -> Path:
    """Return the first of these files that the repository has, or that is cached."""
    failures = []
    for name in names:
        try:
            if (file := download(repository, name) / name).is_file():
                return file
        except UserError as error:
            failures.append(str(error))
    raise Unavailable(failures[0] if failures else f"{repository} has no {names[0]}.")


def _described_by(file: Path, weights: Callable[[], Path]) -> Source:
    try:
        described = json.loads(file.read_bytes())
        config, preprocessing = described["model_cfg"], described.get("preprocess_cfg") or {}
        return Source(dict(config), dict(preprocessing), weights)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{file} must be JSON with a 'model_cfg' table, as open_clip writes it "
            f"({first_line(error)})."
        ) from error


def _weights_in(path: Path) -> Path:
    if path.is_file():
        return path
    for name in WEIGHTS:
        if (path / name).is_file():
            return path / name
    refuse_adapter(path, path)
    files = sorted(f for f in path.iterdir() if f.suffix in _SUFFIXES and f.name[0] != ".")
    if len(files) != 1:
        found = f"several weights files ({', '.join(f.name for f in files)}) and " if files else ""
        raise Unavailable(f"{path} has {found}no {WEIGHTS[0]}.")
    return files[0]


def outline(config: Mapping[str, Any]) -> tuple[Any, ...]:
    """Return the settings that tell two architectures apart.

    They include the activation, which no weight's shape reveals.
    """
    vision = config.get("vision_cfg", {})
    sizes = (vision.get(key) for key in ("image_size", "patch_size", "width", "layers"))
    return config.get("embed_dim"), bool(config.get("quick_gelu")), *sizes
