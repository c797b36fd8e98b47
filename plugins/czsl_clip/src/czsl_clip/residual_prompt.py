"""Learnt prompts at the cost of fixed ones: learnt vectors are added after the text tower."""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_clip.text_prompt import TextPrompt
from czsl_core import Context, WordTable, WordVectors


class ResidualPrompt(TextPrompt):
    """Adds learnt residual vectors to the text embeddings of fixed prompts.

    A pair is t(a, o) + r(a) + r(o), and a primitive is t(a) + r(a), each [W]. t is the unit-length
    embedding of the written prompt, which is computed once. As in `soft-prompt`, r is one vector
    per attribute and object, shared by all prompts. It starts at 0.
    """

    paper = ""

    class Options(TextPrompt.Options):
        dropout: float = Field(
            0.3, ge=0, lt=1, description="The dropout rate on the learnt vectors."
        )
        pair_prompts: bool = Field(
            True,
            description="Whether each pair has its own prompt. If false, t(a, o) is the "
            "unit-length sum of t(a) and t(o), so the text tower encodes only A + O prompts, "
            "however many pairs there are.",
        )

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        attributes, objects = (
            torch.zeros(len(names), self.width) for names in (context.attributes, context.objects)
        )
        self.words = WordTable(WordVectors(attributes=attributes, objects=objects), trainable=True)
        self.dropout = nn.Dropout(options.dropout)

    def primitives(self) -> tuple[Tensor, Tensor]:
        attributes, objects = self._written()
        return (
            attributes + self.dropout(self.words.attributes),
            objects + self.dropout(self.words.objects),
        )

    def pairs(self, pairs: Tensor) -> Tensor:
        written = (
            super().pairs(pairs) if self.options.pair_prompts else _sums(*self._written(), pairs)
        )
        learnt = self.dropout(self.words.attributes), self.dropout(self.words.objects)
        return F.normalize(written, dim=1) + _sums(*learnt, pairs)

    def _written(self) -> tuple[Tensor, Tensor]:
        attributes, objects = super().primitives()
        return F.normalize(attributes, dim=1), F.normalize(objects, dim=1)


def _sums(attributes: Tensor, objects: Tensor, pairs: Tensor) -> Tensor:
    # index_select, since the gradient of plain indexing sums in no fixed order on a CPU.
    return attributes.index_select(0, pairs[:, 0]) + objects.index_select(0, pairs[:, 1])
