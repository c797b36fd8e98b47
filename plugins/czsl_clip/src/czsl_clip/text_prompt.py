"""Prompts with the names written out, as in CLIP's zero-shot classifier."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from czsl_clip import wording
from czsl_clip.prefix_tree import Ids
from czsl_clip.prompt_cache import through_cache
from czsl_clip.prompts import Prompts
from czsl_core import Context, on_host, to_device

_FEW_PAIRS = 2048
"""The largest A × O that is encoded whole on first use, as the open world will need it anyway."""


class TextPrompt(Prompts):
    """Embeds labels by encoding fixed prompts that spell out every token of their names.

    It has nothing to train or store.
    """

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
        self._last_scored = torch.empty(0, 2)
        self._seen_rows = torch.full([len(each) for each in names], -1)
        self._seen_rows[context.seen_pairs.unbind(1)] = torch.arange(len(context.seen_pairs))

    @property
    def _is_tuned(self) -> bool:
        """Whether the text tower learns, so that no embedding can be kept."""
        return self.tower.attached_at is not None

    def primitives(self) -> tuple[Tensor, Tensor]:
        return (
            self._once("attributes", lambda: self._prompts(self._attributes)),
            self._once("objects", lambda: self._prompts(self._objects)),
        )

    def pairs(self, pairs: Tensor) -> Tensor:
        return self._of_pairs(pairs, self._embeddings, "embeddings")

    def token_states(self, pairs: Tensor) -> Tensor:
        return self._of_pairs(pairs, self._states, "states")

    def _of_pairs(self, pairs: Tensor, run: Callable[[Tensor, Ids], Tensor], what: str) -> Tensor:
        """Return `run`'s rows for the pairs' prompts. Those asked for often are kept."""

        def encoded(pairs: Tensor) -> Tensor:
            attributes, objects = pairs.numpy().T
            names = self._attributes[attributes], self._objects[objects]
            return run(self.vectors, wording.after(self._template, *names))

        if self._is_tuned:
            return encoded(on_host(pairs))
        counts = len(self._attributes), len(self._objects)
        if math.prod(counts) <= _FEW_PAIRS:
            grid = torch.cartesian_prod(*(torch.arange(count) for count in counts))
            table = self._once(f"all {what}", lambda: encoded(grid))
            return table.index_select(0, pairs[:, 0] * counts[1] + pairs[:, 1])
        pairs = on_host(pairs)
        rows = self._seen_rows[pairs[:, 0], pairs[:, 1]]
        wants_all = self.training or len(pairs) == len(self.context.seen_pairs)
        if (rows >= 0).all() and (wants_all or f"seen {what}" in self._kept):
            table = self._once(f"seen {what}", lambda: encoded(self.context.seen_pairs))
            return table.index_select(0, to_device(rows, table.device))
        if self.training:
            return encoded(pairs)
        if not torch.equal(pairs, self._last_scored):  # Each epoch is validated on the same pairs.
            self._kept = {k: v for k, v in self._kept.items() if not k.startswith("scored")}
            self._last_scored = pairs.clone()
        return self._once(f"scored {what}", lambda: encoded(pairs))

    def _prompts(self, *names: Ids) -> Tensor:
        return self._embeddings(self.vectors, wording.after(self._template, *names))

    def _embeddings(self, vectors: Tensor, prompts: Ids) -> Tensor:
        if self._is_tuned or len(self._attributes) * len(self._objects) > _FEW_PAIRS:
            # Each step may ask anew.
            return self._encode(vectors, prompts)
        return through_cache(vectors, prompts, self._encode)

    def _once(self, key: str, encode: Callable[[], Tensor]) -> Tensor:
        if self._is_tuned:
            return encode()
        if key not in self._kept:
            self._kept[key] = encode()
        self._kept[key] = self._kept[key].to(self.vectors.device)
        return self._kept[key]
