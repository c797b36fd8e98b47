"""Word vectors from a GloVe file."""

import logging
import re
from collections.abc import Container, Mapping, Sequence

import torch
from pydantic import Field, field_validator
from torch import Tensor

from czsl_core import LocalPath, UserError, WordSource, download, plain_name
from czsl_words.vector_file import read_vectors

REPOSITORY, ARCHIVE = "stanfordnlp/glove", "glove.6B.zip"
_ADVICE = (
    "Give a local copy with --words PATH/glove.6B.300d.txt (the zip works too), "
    "or use --words sentence."
)
_MOST_NAMED = 50


class Glove(WordSource):
    """Embeds a name as the mean GloVe vector of those of its words that the file has.

    A compound that the file lacks is split: `mid-calf` becomes `mid` and `calf`.
    """

    paper = "Pennington et al., GloVe: Global Vectors for Word Representation (EMNLP 2014)"

    class Options(WordSource.Options):
        path: LocalPath | None = Field(
            None,
            description="Word vectors as text or in word2vec's .bin: plain, .gz or .zip. If unset, "
            "glove.6B.300d is downloaded.",
        )
        member: str | None = Field(
            None,
            description="The file to read in a zip. If unset, its only text file or its 300d one.",
        )
        stand_ins: dict[str, str] = Field(
            {},
            description="The words to look up for a name, or for a word of one, that the file "
            'lacks, as in `nubuck = "grainy leather"`.',
        )

        @field_validator("stand_ins")
        @classmethod
        def _in_plain_form(cls, given: dict[str, str]) -> dict[str, str]:
            plain = {plain_name(name): plain_name(words) for name, words in given.items()}
            if not all(plain) or not all(plain.values()):
                raise ValueError('each name needs one or more words, as in selfie = "photo"')
            return plain

    def vectors(self, names: Sequence[str]) -> Tensor:
        path = self.options.path or download(REPOSITORY, ARCHIVE, advice=_ADVICE) / ARCHIVE
        stand_ins = self.options.stand_ins
        whole = {word for text in (*names, *stand_ins.values()) for word in text.split()}
        wanted = whole | {piece for word in whole for piece in _pieces(word)}
        table = read_vectors(path, self.options.member, wanted)

        words = {name: _with_stand_ins(name, stand_ins, table) for name in names}
        known = {name: [word for word in words[name] if word in table] for name in words}
        if unknown := [name for name in known if not known[name]]:
            raise UserError(
                f"{path} has no word of these names: {_listed(unknown)}. Give each a word to "
                "stand in for it, with --set words.glove.stand_ins.NAME=WORD, or use --words "
                "sentence, which takes any name."
            )
        if partly := [name for name in known if known[name] != words[name]]:
            logging.getLogger(__name__).warning(
                "%s lacks a word of these names, so their other words stand for them: %s.",
                path.name,
                _listed(partly),
            )
        alike: dict[tuple[str, ...], list[str]] = {}
        for name, found in known.items():
            alike.setdefault(tuple(sorted(found)), []).append(f"'{name}'")
        if groups := [" = ".join(group) for group in alike.values() if len(group) > 1]:
            logging.getLogger(__name__).warning(
                "These names get the same vector, so frozen words cannot tell them apart: %s. Use "
                "a fuller file, or --words sentence.",
                "; ".join(groups[:_MOST_NAMED]),
            )
        return torch.stack([torch.tensor([table[w] for w in known[n]]).mean(0) for n in names])


def _pieces(word: str) -> list[str]:
    return [piece for piece in re.split(r"[-‐–—/&+,;:()\[\]\"'’]", word) if piece]


def _words(name: str, known: Container[str]) -> list[str]:
    return [each for word in name.split() for each in ([word] if word in known else _pieces(word))]


def _with_stand_ins(name: str, stand_ins: Mapping[str, str], known: Container[str]) -> list[str]:
    """Return the words to look up for `name`, with stand-ins in place of unknown ones.

    A stand-in is used only where the file lacks a word, so a fuller file keeps its own vectors.
    """
    words = _words(name, known)
    if name in stand_ins and not (words and all(word in known for word in words)):
        return _words(stand_ins[name], known)
    texts = (word if word in known else stand_ins.get(word, word) for word in words)
    return _words(" ".join(texts), known)


def _listed(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMED
    quoted = ", ".join(f"'{name}'" for name in names[:_MOST_NAMED])
    return f"{quoted} and {rest:,} more" if rest > 0 else quoted
