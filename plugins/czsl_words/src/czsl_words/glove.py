"""Word vectors from a GloVe file."""

import logging
import re
from collections.abc import Container, Sequence

import torch
from pydantic import Field
from torch import Tensor

from czsl_core import LocalPath, UserError, WordSource
from czsl_words.hub import download
from czsl_words.vector_file import read_vectors

REPOSITORY, ARCHIVE = "stanfordnlp/glove", "glove.6B.zip"
_ADVICE = (
    "Give a local copy with --words PATH/glove.6B.300d.txt (the zip works too), "
    "or use --words sentence."
)
_MOST_NAMED = 50


class Glove(WordSource):
    """A name is the mean of its known words. `mid-calf`, where unknown, is `mid` and `calf`."""

    paper = "Pennington et al., GloVe: Global Vectors for Word Representation (EMNLP 2014)"

    class Options(WordSource.Options):
        path: LocalPath | None = Field(
            None, description="A text file of vectors, plain, .gz or .zip. Unset, glove.6B.300d."
        )
        member: str | None = Field(
            None, description="The file to read in a zip. Unset, its only one or its 300d one."
        )

    def vectors(self, names: Sequence[str]) -> Tensor:
        path = self.options.path or download(REPOSITORY, ARCHIVE, [], _ADVICE) / ARCHIVE
        whole = {word for name in names for word in name.split()}
        wanted = whole | {piece for word in whole for piece in _pieces(word)}
        table = read_vectors(path, self.options.member, wanted)

        words = {name: _words(name, table) for name in names}
        known = {name: [word for word in words[name] if word in table] for name in words}
        if unknown := [name for name in known if not known[name]]:
            raise UserError(
                f"{path} has no word of these names: {_listed(unknown)}. Rename them, add a line "
                "for each word to the file, or use --words sentence, which takes any name."
            )
        if partly := [name for name in known if known[name] != words[name]]:
            logging.getLogger(__name__).warning(
                "%s lacks a word of these names, so their other words stand for them: %s.",
                path.name,
                _listed(partly),
            )
        return torch.stack([torch.tensor([table[w] for w in known[n]]).mean(0) for n in names])


def _pieces(word: str) -> list[str]:
    return [piece for piece in re.split(r"[-‐–—/&+,;:()\[\]\"'’]", word) if piece]


def _words(name: str, known: Container[str]) -> list[str]:
    return [each for word in name.split() for each in ([word] if word in known else _pieces(word))]


def _listed(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMED
    quoted = ", ".join(f"'{name}'" for name in names[:_MOST_NAMED])
    return f"{quoted} and {rest:,} more" if rest > 0 else quoted
