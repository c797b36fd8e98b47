"""Word vectors from a sentence encoder, which has one for any name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor

from czsl_core import UserError, WordSource
from czsl_words.hub import download

_ADVICE = "Give a local copy with --words sentence:FOLDER, or a GloVe file with --words FILE.txt."
_BESIDE_THE_WEIGHTS = ["*.json", "*.txt", "*.model", "[0-9]_*/model.safetensors"]


class Sentence(WordSource):
    """Each name is encoded as a sentence, and its vector is kept as the model gives it."""

    class Options(WordSource.Options):
        name: str = Field(
            "sentence-transformers/all-MiniLM-L6-v2",
            min_length=1,
            description="A sentence-transformers model: its name on the hub, or a local folder.",
        )

    def vectors(self, names: Sequence[str]) -> Tensor:
        folder = self._folder()
        from sentence_transformers import SentenceTransformer

        with _quietly(), torch.random.fork_rng(devices=[]):
            try:
                model = SentenceTransformer(
                    str(folder),
                    device="cpu",
                    local_files_only=True,
                    model_kwargs={"use_safetensors": True, "dtype": torch.float32},
                )
                found = model.encode(list(names), show_progress_bar=False)
            except Exception as error:
                reason = str(error).strip().partition("\n")[0]
                raise UserError(
                    f"Cannot load a sentence encoder from {folder} ({reason}). {_ADVICE}"
                ) from error
        return torch.tensor(found)

    def _folder(self) -> Path:
        name = self.options.name
        if (path := Path(name).expanduser()).is_dir():
            return path
        if path.is_absolute() or name.startswith("."):
            raise UserError(f"There is no folder {path}. {_ADVICE}")
        repository = name if "/" in name else f"sentence-transformers/{name}"
        return download(repository, "model.safetensors", _BESIDE_THE_WEIGHTS, _ADVICE)


@contextmanager
def _quietly() -> Iterator[None]:
    """Without transformers' load report and progress bar."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
