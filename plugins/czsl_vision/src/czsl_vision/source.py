"""Lookup of a model's files, at a path that the user gave or on the Hugging Face hub."""

import json
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from czsl_core import UserError, download, local_model, utils

CONFIG = "config.json"
WEIGHTS = "model.safetensors"


def reason(error: BaseException) -> str:
    """Return a library error's message on one line, shortened for quoting."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= 200 else f"{text[:200]}…"


@dataclass(frozen=True)
class Source:
    name: str
    """A hub repository or a local folder."""
    weights: Path | None
    """A folder or file in place of the weights of `name`."""
    option: str
    """The key of the option that sets `weights`, for messages."""

    def __post_init__(self) -> None:
        if self.weights and not self.weights.exists():
            raise UserError(f"There is no file or folder {self.weights}. {self.advice}")
        for folder in filter(None, (self.weights, local_model(self.name))):
            utils.refuse_adapter(folder, folder)

    @property
    def advice(self) -> str:
        return (
            f"Give a local copy with --set {self.option}=FOLDER: the model's folder as the hub "
            f"has it, with {WEIGHTS} and the .json files."
        )

    def local(self, filename: str) -> Path | None:
        """Return the file's path if a folder that the user gave has it, and otherwise None."""
        folders = [self.weights, local_model(self.name)]
        return next((f / filename for f in folders if f and (f / filename).is_file()), None)

    def file(self, filename: str) -> Path:
        """Return the file's path from the user's folders, the hub's cache or the hub, in order."""
        if found := self.local(filename):
            return found
        path = local_model(self.name)
        if path and path.is_dir():
            raise UserError(f"The folder {path} has no {filename}. {self.advice}")
        if path:
            raise UserError(f"There is no folder {path}. {self.advice}")
        found = download(self.name, filename, advice=self.advice) / filename
        if not found.is_file():
            raise UserError(f"'{self.name}' has no {filename} on the hub. {self.advice}")
        return found

    def json(self, filename: str) -> dict[str, Any]:
        path = self.file(filename)
        try:
            return dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise UserError(f"Cannot read {path}: {reason(error)}") from error

    def weight_files(self) -> list[Path]:
        """Return the path of the checkpoint, or the paths of its shards."""
        place = self.weights or local_model(self.name)
        if place and place.is_dir():
            for pattern in (WEIGHTS, "model-*-of-*.safetensors", "pytorch_model.bin"):
                if found := sorted(place.glob(pattern)):
                    return found
            raise UserError(
                f"The folder {place} has no {WEIGHTS}. For another file, use --set "
                f"{self.option}=FILE."
            )
        return [self.file(WEIGHTS)] if self.weights is None or place is None else [place]


def read_weights(file: Path) -> dict[str, Any]:
    """Return a checkpoint's tensors, without the wrappers of a training loop. No code is run."""
    from timm.models import clean_state_dict, load_state_dict

    try:
        with utils.plain_data_skipped(file):
            state = load_state_dict(str(file), use_ema=False, weights_only=True)
    except (pickle.UnpicklingError, RuntimeError) as error:
        raise UserError(
            "it is damaged, or holds more than tensors, and so could run code"
        ) from error
    state = clean_state_dict(state.get("model_state_dict", state))
    if all(key.startswith("model.") for key in state):  # Lightning names the attribute too.
        return {key.removeprefix("model."): value for key, value in state.items()}
    return state
