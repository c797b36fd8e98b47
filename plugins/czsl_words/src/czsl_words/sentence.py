"""Word vectors from a sentence encoder, which has one for any name."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor

from czsl_core import UserError, WordSource, download, local_model

_ADVICE = "Give a local copy with --words sentence:FOLDER, or a GloVe file with --words FILE.txt."
_MULTILINGUAL = "paraphrase-multilingual-MiniLM-L12-v2"
_FILES = ("*.json", "*.txt", "*.model", "model.safetensors", "[0-9]_*/model.safetensors")
_NEEDED = {
    "Transformer": ("config.json", "sentence_*config.json", "tokenizer_config.json"),
    "Pooling": ("config.json",),
    "Dense": ("config.json", "model.safetensors"),
}
"""The files that decide a module's output, keyed by its class in modules.json."""


class Sentence(WordSource):
    """Encodes each name with a sentence-transformers model, and keeps the vector unchanged."""

    class Options(WordSource.Options):
        name: str = Field(
            "sentence-transformers/all-MiniLM-L6-v2",
            min_length=1,
            description="A sentence-transformers model: its name on the hub, or a local folder.",
        )

    def vectors(self, names: Sequence[str]) -> Tensor:
        folder = self._folder()
        found, drew = _encode(folder, names, seed=0)
        # The library fills missing weights at random. That is harmless only if they are unused.
        if drew and not torch.allclose(found, _encode(folder, names, seed=1)[0], atol=1e-6):
            raise UserError(f"The sentence encoder in {folder} lacks some weights. {_ADVICE}")
        _check_distinct(dict(zip(names, found, strict=True)), folder)
        return found

    def _folder(self) -> Path:
        name = self.options.name
        repository = name if "/" in name else f"sentence-transformers/{name}"
        path = local_model(name)
        if path and not path.is_dir():
            raise UserError(f"There is no folder {path}. {_ADVICE}")
        folder = path or download(repository, *_FILES, advice=_ADVICE)
        _check_whole(folder, is_theirs=not path and repository.startswith("sentence-transformers/"))
        return folder


def _check_whole(folder: Path, is_theirs: bool) -> None:
    """Refuse a partial copy: the library would put its defaults in place of a missing file."""
    listing = folder / "modules.json"
    traces = is_theirs or any(folder.glob("*sentence*.json")) or any(folder.glob("[0-9]_*/"))
    if not listing.is_file() and not traces:
        logging.getLogger(__name__).warning(
            "%s has no modules.json, so a name's vector is the plain mean of its tokens.", folder
        )
        return
    needed = [listing.name]
    with suppress(OSError, ValueError, LookupError, TypeError):  # The library reports bad content.
        for module in json.loads(listing.read_bytes()):
            files = _NEEDED.get(module["type"].rpartition(".")[2], ())
            needed += [str(Path(module["path"], name)) for name in files]
    if missing := [name for name in needed if not any(folder.glob(name))]:
        raise UserError(
            f"The sentence encoder in {folder} lacks {', '.join(missing)}, as after a broken "
            f"download. Run again with the hub in reach. {_ADVICE}"
        )


def _encode(folder: Path, names: Sequence[str], seed: int) -> tuple[Tensor, bool]:
    """Return the names' vectors [N, K], and whether loading the model drew random numbers."""
    from sentence_transformers import SentenceTransformer

    with _quietly(), torch.random.fork_rng(devices=[]):
        before = torch.default_generator.manual_seed(seed).get_state()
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
        return torch.tensor(found), not torch.equal(before, torch.get_rng_state())


def _check_distinct(vectors: dict[str, Tensor], folder: Path) -> None:
    """Warn if some names have the same vector, and raise an error if all of them do.

    This happens to names in a script that the tokenizer lacks, which all become its unknown token.
    """
    groups: dict[bytes, list[str]] = {}
    for name, vector in vectors.items():
        groups.setdefault((vector.round(decimals=4) + 0.0).numpy().tobytes(), []).append(name)
    alike = [" = ".join(f"'{name}'" for name in g[:5]) for g in groups.values() if len(g) > 1]
    if not alike:
        return
    message = (
        f"The sentence encoder cannot tell these names apart: {'; '.join(alike[:10])}. Rename "
        f"them, or choose one that knows their language, such as --words sentence:{_MULTILINGUAL}."
    )
    if len(groups) == 1:
        raise UserError(f"{message} Or its tokenizer's files are missing from {folder}.")
    logging.getLogger(__name__).warning(message)


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence transformers' load report and progress bar."""
    from transformers.utils import logging as reports

    level, bars = reports.get_verbosity(), reports.is_progress_bar_enabled()
    reports.set_verbosity_error()
    reports.disable_progress_bar()
    try:
        yield
    finally:
        reports.set_verbosity(level)
        if bars:
            reports.enable_progress_bar()
