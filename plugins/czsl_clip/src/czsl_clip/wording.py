"""Tokenisation of names and templates. Text that is too long is refused, never truncated."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from pydantic import AfterValidator
from torch import Tensor

from czsl_clip.hf_text import SiglipText
from czsl_clip.prefix_tree import GAP, Ids
from czsl_core import TextTower, UserError

TEMPLATE = "a photo of"


def _no_placeholder(template: str) -> str:
    if set(template) & set("{}[]"):
        raise ValueError(f"give only the words before the names, as in '{TEMPLATE}'")
    return template


Template = Annotated[str, AfterValidator(_no_placeholder)]


def tokenize(tower: TextTower, names: Sequence[str]) -> list[list[int]]:
    """Return the token ids of each name. Raise an error if a name has none, or too many."""
    # SigLIP 2's tokenizer splits a word differently when it follows a space.
    space = " " if isinstance(tower, SiglipText) else ""
    tokens = [tower.tokenize(space + name) for name in names]
    for name, ids in zip(names, tokens, strict=True):
        if not ids:
            raise UserError(f"The text tower finds no word in the name '{name}'. Rename it.")
        check_length(tower, f"The name '{_short(name)}'", len(ids))
    return tokens


def check_prompt(tower: TextTower, template: str, *choices: Sequence[str]) -> None:
    """Refuse a template that leaves no room for the longest name of each list."""
    longest = [max(names, key=lambda name: len(tower.tokenize(name))) for names in choices]
    length = sum(len(tower.tokenize(text)) for text in (template, *longest))
    shown = " ".join(_short(text) for text in (template, *longest)).strip()
    check_length(tower, f"The prompt '{shown}'", length)


def check_length(tower: TextTower, what: str, tokens: int) -> None:
    if tokens > tower.context_length:
        raise UserError(
            f"{what} has {tokens:,} tokens, and the text tower reads at most "
            f"{tower.context_length}. Shorten it."
        )


def as_table(tower: TextTower, *groups: list[list[int]]) -> tuple[Tensor, list[Ids]]:
    """Return the embeddings [M, K] of the tokens in use, and an index table for each group.

    A table [N, L] has one row per text, which holds indices into the embeddings, padded with `GAP`.
    """
    used = sorted({token for group in groups for text in group for token in text})
    tables = []
    for group in groups:
        table = np.full((len(group), max(map(len, group))), GAP)
        for row, text in zip(table, group, strict=True):
            row[: len(text)] = np.searchsorted(used, text)
        tables.append(table)
    return vectors_of(tower, used), tables


def vectors_of(tower: TextTower, tokens: list[int]) -> Tensor:
    """Return the detached embeddings [len(tokens), K] of token ids."""
    device = next(tower.parameters()).device
    return tower.token_vectors(torch.tensor(tokens, dtype=torch.long, device=device)).detach()


def after(template: Ids, *names: Ids) -> Ids:
    """Prepend the template [P] to each row of names [N, ...], giving prompts [N, P + ...]."""
    return np.column_stack([np.tile(template, (len(names[0]), 1)), *names])


def _short(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."
