"""Loads a CLIP or a SigLIP in transformers' format. The library is imported only then."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Resampling

from czsl_core import Preprocessing, UserError, download, local_model
from czsl_core.utils import refuse_adapter

_SMALL_FILES = ("*.json", "*.txt", "*.model")
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_VOCABULARIES = ("tokenizer.json", "vocab.json", "spiece.model", "tokenizer.model")


@dataclass(frozen=True)
class Pretrained:
    model: Any
    tokenizer: Any
    preprocessing: Preprocessing


def load(name: str, weights: Path | None, *, random_weights: bool, option: str) -> Pretrained:
    """Load the frozen model from `weights`, or else from the folder or hub repository `name`.

    `option` is the key that sets `weights`, for messages.
    """
    advice = (
        f"Give a local copy with --set {option}=FOLDER, as `save_pretrained` of the model and of "
        "its processor writes it."
    )
    place = weights or local_model(name)
    if place and not place.is_dir():
        raise UserError(f"{place} is no folder. {advice}")
    folder = place or download(name, *_SMALL_FILES, advice=advice)
    shown = place or name
    _check_files(folder, shown)

    import transformers as hf

    with _explained(shown, advice):
        config = hf.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if config.model_type not in ("clip", "siglip"):
            raise UserError(
                f"'{shown}' is a {config.model_type} model, and hf-clip takes the types clip and "
                f"siglip, with both towers. For an image tower alone, try --backbone hf:{shown}."
            )
        tokenizer = hf.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        if len(tokenizer) > config.text_config.vocab_size:
            raise UserError(
                f"The tokenizer of '{shown}' has {len(tokenizer):,} tokens, and its text tower "
                f"{config.text_config.vocab_size:,}. They are not of one model."
            )
        processor = hf.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        preprocessing = _preprocessing(processor, config.vision_config.image_size)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            if random_weights:
                model = hf.AutoModel.from_config(config, dtype=torch.float32)
            else:
                model = _with_weights(place or _fetch_weights(name, advice), shown)
    return Pretrained(model.eval().requires_grad_(False), tokenizer, preprocessing)


def _check_files(folder: Path, shown: Path | str) -> None:
    """Raise an error if the folder lacks config.json or a vocabulary.

    Given no vocabulary, transformers would make an empty tokenizer.
    """
    if not (folder / "config.json").is_file():
        refuse_adapter(folder, shown)
        other = (folder / "open_clip_config.json").is_file()
        hint = f" It is in open_clip's format: use --backbone open-clip:{shown}." if other else ""
        raise UserError(f"'{shown}' has no config.json.{hint}")
    if not any((folder / name).is_file() for name in _VOCABULARIES):
        raise UserError(
            f"'{shown}' has no tokenizer: none of {', '.join(_VOCABULARIES)}. Save the model's "
            "processor beside it, with `save_pretrained`."
        )


def _fetch_weights(repository: str, advice: str) -> Path:
    """Download the weights in one format, safetensors if possible, and return their folder.

    Many repositories hold both formats, and one is enough.
    """
    for pattern in _WEIGHTS:
        folder = download(repository, *_SMALL_FILES, pattern, advice=advice)
        if any(folder.glob(pattern)):
            break
    return folder


def _with_weights(folder: Path, shown: Path | str) -> Any:
    from transformers import AutoModel

    model, report = AutoModel.from_pretrained(
        folder,
        dtype=torch.float32,
        trust_remote_code=False,
        weights_only=True,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
        key_mapping={r"^(?:module\.|_orig_mod\.)+": ""},  # As DDP and torch.compile leave them.
    )
    if unfit := sorted({*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}):
        raise UserError(
            f"The weights of '{shown}' do not fit its config.json: {len(unfit)} are missing or of "
            f"another shape, such as {unfit[0]}."
        )
    return model


def _preprocessing(processor: Any, size: int) -> Preprocessing:
    shortest = processor.size.get("shortest_edge")
    # czsl scales pixels to 0–1 before it normalises them; a processor may choose otherwise.
    top = 255 * processor.rescale_factor if processor.do_rescale else 255
    given = (processor.image_mean, processor.image_std) if processor.do_normalize else (0.0, 1.0)
    mean, std = ((torch.tensor(each, dtype=torch.float64) / top).expand(3) for each in given)
    return Preprocessing(
        size=size,
        mean=tuple(mean.tolist()),
        std=tuple(std.tolist()),
        resize="crop" if shortest else "squash",
        crop_fraction=min(size / (shortest or processor.size["height"]), 1.0),
        interpolation=Resampling(processor.resample).name.lower(),
    )


@contextmanager
def _explained(shown: Path | str, advice: str) -> Iterator[None]:
    """Silence transformers' reports and bars, and turn its errors into one message."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Each file fails in its own way.
        reason = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise UserError(f"Cannot load '{shown}' ({reason}). {advice}") from error
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
