"""Prompts with the names written out, as in CLIP's zero-shot classifier."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from czsl_clip import wording
from czsl_clip.prompts import Prompts
from czsl_core import Context


class TextPrompt(Prompts):
    """Every token of each name goes through the tower. It has nothing to train or store."""

    paper = "Radford et al., Learning Transferable Visual Models From Natural Language Supervision"

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        tower, names = self.tower, (context.attributes, context.objects)
        tokens = [wording.tokenize(tower, each) for each in names]
        wording.check_prompt(tower, options.template, *names)
        vectors, tables = wording.as_table(tower, [tower.tokenize(options.template)], *tokens)
        self.vectors = nn.Buffer(vectors, persistent=False)
        (self._template,), self._attributes, self._objects = tables
        self._kept: dict[str, Tensor] = {}

    def primitives(self) -> tuple[Tensor, Tensor]:
        return (
            self._once("attributes", lambda: self._prompts(self._attributes)),
            self._once("objects", lambda: self._prompts(self._objects)),
        )

    def pairs(self, pairs: Tensor) -> Tensor:
        pairs = pairs.cpu()
        attributes, objects = pairs.numpy().T

        def encode() -> Tensor:
            return self._prompts(self._attributes[attributes], self._objects[objects])

        return (
            self._once("seen", encode) if torch.equal(pairs, self.context.seen_pairs) else encode()
        )

    def _prompts(self, *names: Any) -> Tensor:
        return self._encode(self.vectors, wording.after(self._template, *names))

    def _once(self, key: str, encode: Callable[[], Tensor]) -> Tensor:
        """Every training step asks for the same labels, and they never change."""
        if not self.training:
            return encode()
        if key not in self._kept:
            self._kept[key] = encode()
        return self._kept[key].to(self.vectors.device)
